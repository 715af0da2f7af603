package source

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestCeleryPreset_CountsEveryPriorityWithAnySeparator(t *testing.T) {
	server := redistest.Start(t)
	client := server.NewClient()
	addTasks := func(key, separator string) {
		require.NoError(t, client.LPush(t.Context(), key, "task").Err())
		for priority := 1; priority <= 9; priority++ {
			require.NoError(t, client.LPush(t.Context(), key+separator+strconv.Itoa(priority), "task").Err())
		}
	}
	for _, queue := range []struct{ prefix, name, exchange, separator string }{
		{"", "default", "default", "\x06\x16"}, {"", "colon", "colon", ":"}, {"", "double", "double", "::"},
		{"", "shared", "celery", "/"}, {"app:", "prefixed", "prefixed", "|"},
		{"", "unbound", "other", "\x06\x16"}, {"", "unbound-colon", "other", ":"},
	} {
		addTasks(queue.prefix+queue.name, queue.separator)
		binding := "key" + queue.separator + queue.separator + queue.name
		require.NoError(t, client.SAdd(t.Context(), queue.prefix+"_kombu.binding."+queue.exchange, binding).Err())
	}
	// Neither another queue nor a key of another type is a priority list.
	require.NoError(t, client.LPush(t.Context(), "default:1", "task").Err())
	require.NoError(t, client.Set(t.Context(), "unbound:1", "text", 0).Err())

	assertGauges(t, `source = "redis", preset = "celery", url = "`+server.URL()+`"`, map[string]string{
		`queue = "default"`: `10`, `queue = "colon"`: `10`, `queue = "double"`: `10`, `queue = "shared"`: `10`,
		`queue = "prefixed", prefix = "app:"`: `10`, `queue = "unbound"`: `10`, `queue = "unbound-colon"`: `10`,
	})
}
