package local

import "github.com/oncemill/oncemill/adapters/awssqs/sqstest"

// SQS starts a server that has these queues. Its Client stands in for
// sqs.NewFromConfig.
func SQS(queues ...string) (*sqstest.Server, error) {
	server, err := sqstest.NewServer(sqstest.Config{})
	if err != nil {
		return nil, err
	}
	for _, queue := range queues {
		if _, err := server.CreateQueue(queue, nil); err != nil {
			server.Close()
			return nil, err
		}
	}
	return server, nil
}
