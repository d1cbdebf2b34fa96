package sqstest_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
)

// net/http may look for the end of a request's body after the reply has begun, and
// closes the connection if that fails.
func TestARequestsBodyEndsCleanlyAfterItsReply(t *testing.T) {
	t.Parallel()
	var body io.Reader
	newQueue(t, newServer(t).Client(func(o *sqs.Options) {
		next := o.HTTPClient
		o.HTTPClient = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
			body = r.Body
			return next.Do(r)
		})
	}))
	_, err := io.Copy(io.Discard, body)
	require.NoError(t, err)
}
