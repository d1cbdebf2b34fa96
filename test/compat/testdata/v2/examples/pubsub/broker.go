package main

import (
	"context"
	"encoding/json"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/oncemill/oncemill/test/compat/testdata/v2/examples/internal/must"
)

const (
	topic        = "projects/example/topics/scans"
	subscription = "projects/example/subscriptions/scans-tracking"
)

// startBroker runs pstest until the program ends, and returns a client for it. On
// Google Cloud, pubsub.NewClient(ctx, project) takes its place.
func startBroker(ctx context.Context) *pubsub.Client {
	server := pstest.NewServerWithAddress("127.0.0.1:0")
	conn := must.Get(grpc.NewClient(server.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	client := must.Get(pubsub.NewClient(ctx, "example", option.WithGRPCConn(conn), option.WithoutAuthentication()))

	must.Get(client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: topic}))
	must.Get(client.SubscriptionAdminClient.CreateSubscription(ctx, &pubsubpb.Subscription{
		Name:                  subscription,
		Topic:                 topic,
		EnableMessageOrdering: true,
	}))
	return client
}

// publish is the producer, on Google's client alone.
func publish(ctx context.Context, client *pubsub.Client, scans ...scan) {
	publisher := client.Publisher(topic)
	defer publisher.Stop()
	publisher.EnableMessageOrdering = true
	for _, s := range scans {
		sent := publisher.Publish(ctx, &pubsub.Message{Data: must.Get(json.Marshal(s)), OrderingKey: s.Parcel})
		must.Get(sent.Get(ctx))
	}
}
