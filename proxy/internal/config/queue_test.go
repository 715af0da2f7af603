package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse_RejectsInvalidQueues(t *testing.T) {
	const (
		queue    = "[cluster]\nredis = '127.0.0.1'\nname = 'c'\n[queue.q]\n"
		upstream = "[upstream.u]\nservers = ['127.0.0.1:1']\n"
		defers   = "[gate.g]\ntype = 'watermark'\ngauge = 'queue.q.age'\nhigh = 2\nlow = 1\nverdict = 'defer'\n"
	)
	for _, c := range []struct{ text, expected string }{
		{"[queue.q]", "add a [cluster] table with redis ="},
		{queue + "[[route]]\nqueue = 'p'", "[queue.p] is not defined"},
		{queue + "upstream = 'u'", "[upstream.u] is not defined"},
		{queue + "upstreams = { a = 'u' }\n" + upstream, `has no selector "a"`},
		{queue + "max_body = '2MiB'\nmax_bytes = '1MiB'", "expected at most max_bytes"},
		{queue + "[[route]]\nqueue = 'q'\nselector = 'a'", `has no selector "a"`},
		{queue + "[[route]]\nqueue = 'q'\nselector = 'header:X-Kind'", "has no selectors"},
		{queue + "[[route]]\nqueue = 'q'\nselector = 'query:kind'", `such as "header:X-Kind"`},
		{queue + upstream + "[[route]]\nupstream = 'u'\nqueue = 'q'\nwait = '1s'", "only to a route with a queue and no upstream"},
		{queue + upstream + defers + "[[route]]\nupstream = 'u'\ngates = ['g']", `gate "g" defers`},
	} {
		_, err := Parse("proxy.toml", c.text)
		require.ErrorContains(t, err, c.expected, c.text)
	}
}
