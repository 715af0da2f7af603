//go:build integration

package source

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// getPythonPath returns $PYTHON, or else the interpreter that has Debian's packages.
func getPythonPath() string { return cmp.Or(os.Getenv("PYTHON"), "/usr/bin/python3") }

// runProducer runs a script of testdata against a new Redis, and returns the gauge
// settings for that Redis.
func runProducer(t *testing.T, interpreter, script string) string {
	t.Helper()
	server := redistest.Start(t)
	cmd := exec.Command(testkit.RequireProgram(t, interpreter), "testdata/"+script)
	cmd.Env = append(os.Environ(), "REDIS_URL="+server.URL())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return `source = "redis", url = "` + server.URL() + `"`
}

func TestCeleryPreset_CountsTasksOfRealCelery(t *testing.T) {
	assertGauges(t, runProducer(t, getPythonPath(), "produce_celery.py")+`, preset = "celery"`, map[string]string{
		`queue = "defaults"`: `10`, `queue = "steps"`: `10`, `queue = "colon"`: `10`, `queue = "pipes"`: `10`,
		`queue = "declared"`: `10`, `queue = "topic"`: `10`, `queue = "prefixed", prefix = "app:"`: `10`,
		`queue = "purged"`: `0`,
	})
}

func TestRQPreset_CountsJobsOfRealRQ(t *testing.T) {
	assertGauges(t, runProducer(t, getPythonPath(), "produce_rq.py")+`, preset = "rq"`, map[string]string{
		`queue = "mail"`: `10`, `queue = "emptied"`: `0`, `queue = "typo"`: `redis: there is no queue "typo".*`,
	})
}

func TestSidekiqPreset_CountsJobsOfRealSidekiq(t *testing.T) {
	assertGauges(t, runProducer(t, "ruby", "produce_sidekiq.rb")+`, preset = "sidekiq"`, map[string]string{
		`queue = "mail"`: `10`, `queue = "emptied"`: `0`, `queue = "typo"`: `redis: there is no queue "typo".*`,
	})
}
