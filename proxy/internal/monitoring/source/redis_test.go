package source

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

func TestRedis_ReadsKeysAndPresets(t *testing.T) {
	server := redistest.Start(t)
	client := server.NewClient()
	for _, command := range [][]any{
		{"rpush", "list", 1, 2}, {"zadd", "zset", 0, "a"}, {"xadd", "stream", "*", "a", 1}, {"set", "word", "x"},
		{"hset", "bull:idle:meta", "a", 1}, {"rpush", "app:mail:wait", 1}, {"zadd", "app:mail:prioritized", 0, "a"}, {"zadd", "app:mail:delayed", 0, "a"},
		{"sadd", "queues", "idle"}, {"rpush", "queue:mail", 1},
		{"sadd", "_kombu.binding.idle", "x"}, {"rpush", "mail", 1}, {"rpush", "mail\x06\x169", 1},
		{"sadd", "rq:queues", "rq:queue:idle"}, {"rpush", "rq:queue:mail", 1},
		{"sadd", "asynq:queues", "idle"}, {"rpush", "asynq:{mail}:pending", 1},
	} {
		require.NoError(t, client.Do(t.Context(), command...).Err())
	}
	cases := map[string]string{
		`keys = ["list", "zset", "stream", "list"]`:         `4`,
		`keys = ["list", "lsit"]`:                           `2 never seen.*\["lsit"\]`,
		`keys = ["list", "word"]`:                           `redis: key "word" is a string.*`,
		`preset = "bullmq", queue = "mail", prefix = "app"`: `2`,
		`preset = "sidekiq", queue = "mail"`:                `1`,
		`preset = "celery", queue = "mail"`:                 `2`,
		`preset = "rq", queue = "mail"`:                     `1`,
		`preset = "asynq", queue = "mail"`:                  `1`,
	}
	for _, preset := range []string{"bullmq", "sidekiq", "celery", "rq", "asynq"} {
		cases[`preset = "`+preset+`", queue = "idle"`] = `0`
		cases[`preset = "`+preset+`", queue = "typo"`] = `redis: there is no queue "typo".*`
	}
	cases[`preset = "celery", queue = "typo"`] = `0 never seen.*`
	assertGauges(t, `source = "redis", url = "`+server.URL()+`"`, cases)
}

func TestRedis_ReportsErrorInsteadOfZero(t *testing.T) {
	assertGauges(t, `source = "redis", keys = "list"`, map[string]string{
		`url = "` + testkit.ReserveAddress(t) + `"`:                      `redis: .*connection refused`,
		`url = "` + redistest.Start(t, "--requirepass", "x").URL() + `"`: `redis: NOAUTH.*`,
	})
}
