package job

import (
	"embed"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/redisconn"
)

//go:embed lua/*.lua
var sources embed.FS

// A Redis that is out of memory rejects only submissions, so that its
// queues can still be drained.
var (
	submitScript          = loadScript("", "fetched", "submit")
	workScript            = loadScript("allow-oom", "settle", "work")
	lookupScript          = loadScript("no-writes", "lookup")
	forgetScript          = loadScript("allow-oom", "fetched", "forget")
	markScript            = loadScript("allow-oom", "fetched", "mark")
	inspectScript         = loadScript("allow-oom", "fetched", "inspect")
	listDeadLettersScript = loadScript("no-writes", "list_dead_letters")
	deadLetterScript      = loadScript("allow-oom", "process_dead_letters")
)

func loadScript(flags string, files ...string) *redis.Script {
	var text strings.Builder
	text.WriteString("#!lua flags=" + flags + "\n")
	for _, name := range append([]string{"common"}, files...) {
		source, err := sources.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		text.Write(source)
	}
	return redis.NewScript(text.String())
}

// A Store is one queue in Redis. It is safe for concurrent use. A worker and a
// requester each keep one of its connections in a blocking read.
type Store struct {
	primary *redisconn.Primary
	prefix  string
}

// Open returns the named queue of cluster. The store has its own connections, which
// it dials on first use.
func Open(url redisconn.URL, cluster, queue string) *Store {
	prefix := redisconn.Keys(cluster).Key("queue:"+queue, "")
	return &Store{redisconn.NewPrimary(url, prefix), prefix}
}

// Close closes the store's connections, which interrupts its blocking reads.
func (s *Store) Close() error { return s.primary.Close() }

// toArguments converts arguments for go-redis.
func toArguments(texts []string) []any {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = text
	}
	return args
}
