package devtool

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

func parseSuite(t *testing.T, text string) (*Suite, error) {
	file := filepath.Join(t.TempDir(), "cases.toml")
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return ReadSuite(file)
}

// runSteps runs one case with steps against the module code and returns the failed expectations.
func runSteps(t *testing.T, code []byte, steps string, log *slog.Logger) []string {
	suite, err := parseSuite(t, "[[case]]\nname = 'x'\nstep = ["+steps+"]")
	require.NoError(t, err)
	return suite.RunCase(wasmtest.NewSpec(t, code, "").Module, suite.Cases[0], log)
}

func TestRunCase_FlushesLog(t *testing.T) {
	var log strings.Builder
	logs := wasmtest.AssembleNative(t, "(call $log (i32.const 1) (i32.const 1031) (i32.const 4)) (i32.const 0)", "")
	assert.Empty(t, runSteps(t, logs, "{ times = 50 }", slog.New(slog.NewTextHandler(&log, nil))))
	assert.Equal(t, 50, strings.Count(log.String(), "text=host"))
}

func TestReadSuite_RejectsInvalidFiles(t *testing.T) {
	_, err := parseSuite(t, "case = []")
	require.ErrorContains(t, err, "case: is")
	_, err = parseSuite(t, "gauges = ["+strings.Repeat("'g',", 65)+"]\ncase = [{ name = 'x' }]")
	require.ErrorContains(t, err, "found 65 gauges, expected at most 64")
}

func TestRunCase_ReportsUndefinedMetric(t *testing.T) {
	assert.Equal(t, []string{"step 1: metrics.shar: the plugin has defined no such metric"},
		runSteps(t, wasmtest.AssembleNative(t, "(i32.const 0)", ""), "{ metrics = { shar = 0 } }", discard))
}

func TestRunCase_ReportsTrapInInitialObserve(t *testing.T) {
	code := wasmtest.Assemble(t, `(module
		(import "tidegate" "use_frame" (func $use_frame (param i32 i32)))
		(import "tidegate" "subscribe" (func $subscribe (param i32)))
		(memory (export "memory") 1)
		(func (export "tidegate_abi_1"))
		(func (export "tidegate_configure") (call $use_frame (i32.const 0) (i32.const 2048)) (call $subscribe (i32.const 1)))
		(func (export "tidegate_decide") (param i32) (result i32) (i32.const 0))
		(func (export "tidegate_observe") (param i32) (result i32) (unreachable)))`)
	assert.Contains(t, runSteps(t, code, "{ reason = '' }", discard), `step 1: the plugin failed; to expect that, write reason = "plugin failed"`)
}

func TestRunCase_PassesHostAndContentLengthHeaders(t *testing.T) {
	for name, value := range map[string]string{"Host": "shop.test", "Content-Length": "1200"} {
		shedsWithHeaderValue := wasmtest.AssembleNative(t, fmt.Sprintf(`(i32.store offset=64 (local.get $frame) (i32.const 100))
			(i32.store offset=68 (local.get $frame) (call $text (i32.const 0) (i32.const %d) (i32.const 100) (i32.const 100))) (i32.const 1)`, len(name)),
			fmt.Sprintf(`(import "tidegate" "request_text" (func $text (param i32 i32 i32 i32) (result i32))) (data (i32.const 0) %q)`, name))
		assert.Empty(t, runSteps(t, shedsWithHeaderValue, fmt.Sprintf("{ request.fields.%s = %q, reason = %[2]q }", name, value), discard))
	}
}
