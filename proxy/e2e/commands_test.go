package e2e

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/nodetest"
)

func TestCLI_ExplainsAndOverrides(t *testing.T) {
	t.Parallel()
	n := nodetest.Start(t, newGatedShopConfig(t))
	run := func(args ...string) string {
		out, err := n.Run(args...)
		require.NoError(t, err, out)
		return out
	}
	pushLoad(n, 60)
	assert.Equal(t, `/cart matches route shop, at normal priority.

STEP  KIND     VERDICT  STATUS  CAUSE
busy  gate     shed     503     gauge is at or above the high mark (load is 60 against 50)
shop  limiter  admit    -       -

It would be shed with 503.
`, run("explain", "GET", "/cart"))
	assert.Zero(t, n.GetItem("routes", "shop").Get("requests").Int())

	testkit.WaitUntil(t, "status names the cause", func() bool {
		n.Get("/")
		return regexp.MustCompile(`busy has shed \d+ requests? in \d+s, most recently on route shop`).MatchString(run("status"))
	})
	assert.Regexp(t, `(?s)^GATE.*busy +watermark +enforce +open +load +100 +70.*OVERRIDE.*"high":100.*:\d\dZ +-\n$`,
		run("gate", "busy", "--high", "100", "--low", "70", "--for", "10m"))
	assert.Equal(t, 200, n.Get("/").Status)
	assert.NotContains(t, run("gate", "busy", "--clear"), "OVERRIDE")
	assert.Equal(t, 503, n.Get("/").Status)
	assert.Regexp(t, `shop +1 +1 +0 +fixed +7`, run("upstream", "shop", "--limit", "7"))

	for expected, args := range map[string][]string{
		"low (25) must be less than high (10)": {"gate", "busy", "--high", "10"},
		`unknown mode "shadwo" (did you mean`:  {"gate", "busy", "--mode", "shadwo"},
		`there is no gate "\x1b[2J"`:           {"gate", "\x1b[2J", "--mode", "off"},
		`the node has no gate named \x1b[2J`:   {"gate", "\x1b[2J"},
	} {
		out, err := n.Run(args...)
		require.Error(t, err)
		assert.Contains(t, out, expected)
	}
}

func TestCLI_CompletesFlags(t *testing.T) {
	t.Parallel()
	cmd := nodetest.NewCommand(t)
	cmd.Env = append(cmd.Env, "COMP_LINE=tidegate gate busy --hi")
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Equal(t, "--high\n", string(out))
}
