package sqstest

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// NewClient returns a client for the server at endpoint, which may run in
// another process. The client has static dummy credentials, reads nothing from
// the environment, and keeps up to 1,024 connections open. The options are
// applied last.
func NewClient(endpoint string, options ...func(*sqs.Options)) *sqs.Client {
	return sqs.New(sqs.Options{
		BaseEndpoint: &endpoint,
		Region:       region,
		Credentials:  credentials.NewStaticCredentialsProvider("sqstest", "sqstest", ""),
		APIOptions:   []func(*middleware.Stack) error{hideWriteTo},
		HTTPClient: &http.Client{Transport: &http.Transport{
			MaxIdleConnsPerHost: 1024,
			IdleConnTimeout:     90 * time.Second,
		}},
	}, options...)
}

// Client returns a new client for s, as [NewClient] makes it. Closing s closes
// the client's connections.
func (s *Server) Client(options ...func(*sqs.Options)) *sqs.Client {
	return NewClient(s.url, options...)
}

// hideWriteTo keeps the SDK from losing replies that come quickly. The SDK closes
// a request's body once the reply's headers are in, and the body's WriteTo then
// fails with io.EOF. If net/http has yet to look for the body's end, it takes that
// for a failed write, and closes the connection under the rest of the reply.
func hideWriteTo(stack *middleware.Stack) error {
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("sqstest.hideWriteTo", func(
		ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
	) (_ middleware.DeserializeOutput, _ middleware.Metadata, err error) {
		if request, ok := in.Request.(*smithyhttp.Request); ok {
			if body, ok := request.GetStream().(io.ReadSeeker); ok {
				if in.Request, err = request.SetStream(struct{ io.ReadSeeker }{body}); err != nil {
					return middleware.DeserializeOutput{}, middleware.Metadata{}, err
				}
			}
		}
		return next.HandleDeserialize(ctx, in)
	}), middleware.After)
}
