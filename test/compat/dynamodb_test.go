package compat

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/dedup"
	"github.com/oncemill/oncemill/test/internal/leasetest"
)

// dynamoLine is an item's number, and an attribute's name, type and value.
const dynamoLine = "%d %s %s %q"

func TestDynamoDBData(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		client := leasetest.DynamoClient(t)
		table := leasetest.DynamoTable(t, client)
		open := leasetest.DynamoOn(t, client, table)
		writeLeases(t, open)
		writeStamp(t, open(dedup.LeaseConfig{}))
		scan, err := client.Scan(t.Context(), &dynamodb.ScanInput{TableName: &table})
		require.NoError(t, err)
		var lines []string
		for i, item := range scan.Items {
			for _, name := range slices.Sorted(maps.Keys(item)) {
				kind, value := encodeAttribute(item[name])
				require.NotEmpty(t, kind, "the type of %s", name)
				lines = append(lines, fmt.Sprintf(dynamoLine, i, name, kind, value))
			}
		}
		r.write(t, "dynamodb.txt", lines...)
	}, func(t *testing.T, r release) {
		client := leasetest.DynamoClient(t)
		table := leasetest.DynamoTable(t, client)
		items := map[int]map[string]types.AttributeValue{}
		for _, line := range r.lines(t, "dynamodb.txt") {
			var i int
			var name, kind, value string
			_, err := fmt.Sscanf(line, dynamoLine, &i, &name, &kind, &value)
			require.NoError(t, err)
			if items[i] == nil {
				items[i] = map[string]types.AttributeValue{}
			}
			items[i][name] = decodeAttribute(kind, value)
		}
		for _, item := range items {
			_, err := client.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: &table, Item: item})
			require.NoError(t, err)
		}
		open := leasetest.DynamoOn(t, client, table)
		checkStamp(t, r, open(dedup.LeaseConfig{}))
		checkLeases(t, open)
	})
}

func encodeAttribute(attribute types.AttributeValue) (kind, value string) {
	switch attribute := attribute.(type) {
	case *types.AttributeValueMemberS:
		return "S", attribute.Value
	case *types.AttributeValueMemberN:
		return "N", attribute.Value
	case *types.AttributeValueMemberB:
		return "B", string(attribute.Value)
	case *types.AttributeValueMemberBOOL:
		return "BOOL", strconv.FormatBool(attribute.Value)
	default:
		return "", ""
	}
}

func decodeAttribute(kind, value string) types.AttributeValue {
	return map[string]types.AttributeValue{
		"S":    &types.AttributeValueMemberS{Value: value},
		"N":    &types.AttributeValueMemberN{Value: value},
		"B":    &types.AttributeValueMemberB{Value: []byte(value)},
		"BOOL": &types.AttributeValueMemberBOOL{Value: value == "true"},
	}[kind]
}
