// Package context declares what the documentation's Go blocks take for granted.
// Each block is compiled as the body of a function at the end of this file.
package context

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"gorm.io/gorm"

	"github.com/oncemill/oncemill/adapters/awslambda"
	"github.com/oncemill/oncemill/adapters/awssns"
	"github.com/oncemill/oncemill/adapters/awssqs"
	"github.com/oncemill/oncemill/adapters/awssqs/sqstest"
	"github.com/oncemill/oncemill/adapters/dynamostore"
	"github.com/oncemill/oncemill/adapters/gcppubsub"
	"github.com/oncemill/oncemill/adapters/pgxstore"
	"github.com/oncemill/oncemill/adapters/redisstore"
	"github.com/oncemill/oncemill/adapters/sqloutbox"
	"github.com/oncemill/oncemill/adapters/sqlstore"
	"github.com/oncemill/oncemill/consumer"
	"github.com/oncemill/oncemill/consumer/console"
	"github.com/oncemill/oncemill/consumer/deadletter"
	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/dedup/deduptest"
	"github.com/oncemill/oncemill/dedup/httpdedup"
)

// What a name means on one page.
//
//page docs/dead-letters-go.md: var client *deadletter.Client

// What the libraries provide.
var (
	ctx    context.Context
	t      *testing.T
	logger watermill.LoggerAdapter

	pool, queuePool *pgxpool.Pool
	db              *sql.DB
	dbx             *sqlx.DB
	orm             *gorm.DB

	cfg          aws.Config
	client       *pubsub.Client
	dynamoClient *dynamodb.Client
	redisClient  *redis.Client

	store    *pgxstore.Store
	sqlStore *sqlstore.Store
	leases   *pgxstore.LeasedStore
	key      dedup.Key
	worker   *consumer.Worker

	msg                     *message.Message
	router                  *message.Router
	handler                 *message.Handler
	once                    message.HandlerMiddleware
	retry                   middleware.Retry
	sub, subscriber         message.Subscriber
	publisher, sqsPublisher message.Publisher
	mux                     *http.ServeMux
)

// What the reader's program provides.
type (
	Order   struct{ ID, Cents int64 }
	Receipt struct{ ID string }

	queries interface {
		AddCredit(context.Context, struct{}) error
	}
)

var (
	account, accountID, orderID, queue, url string
	cents                                   int64
	payload                                 []byte
	body                                    io.Reader
	params                                  struct{}

	apply  func(context.Context, Order) error
	charge message.NoPublishHandlerFunc

	userOf       func(*http.Request) string
	authenticate func(http.Handler) http.Handler

	bank interface {
		Charge(ctx context.Context, key string, cents int64) (Receipt, error)
	}

	sqlc interface{ New(tx any) queries }
)
