package threadpool

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/source"
	"github.com/tidegate/tidegate/proxy/internal/services/jolokia"
)

// threadPoolMBeans matches Tomcat's connectors, whose domain is Catalina in a server
// and Tomcat when it is embedded.
const threadPoolMBeans = "*:type=ThreadPool,name=*"

var connectorName = regexp.MustCompile(`[:,]name="?([^",]*)`)

func (r *reader) readJolokia(ctx context.Context, result *reading) error {
	request := jolokia.Request{Type: "read", MBean: threadPoolMBeans, Attribute: slices.Sorted(maps.Values(r.Metrics))}
	responses, err := source.QueryJolokia(ctx, r.client, r.URL.Unredacted(), request)
	if err != nil {
		return err
	}
	beans, err := jolokia.ParseValue(responses[0])
	if err != nil {
		return err
	}
	for objectName, bean := range beans.ForEach {
		name := connectorName.FindStringSubmatch(objectName.Str)
		for stat, attribute := range r.Metrics {
			if value, err := source.SumJSONValue(bean.Get(attribute)); err == nil && name != nil {
				result.set(poolID{name[1], objectName.Str}, stat, value)
			}
		}
	}
	return nil
}
