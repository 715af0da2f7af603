package devtool

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/testkit/nodetest"
	"github.com/tidegate/tidegate/plugins/bundle"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

var discard = slog.New(slog.DiscardHandler)

func buildModule(t *testing.T, directory string) *host.Module {
	code, err := Build(directory)
	require.NoError(t, err)
	return wasmtest.NewSpec(t, code, "").Module
}

func assertCasesPass(t *testing.T, module *host.Module, file string) *Suite {
	suite, err := ReadSuite(file)
	require.NoError(t, err)
	for _, c := range suite.Cases {
		assert.Empty(t, suite.RunCase(module, c, discard), c.Name)
	}
	return suite
}

func TestSDKs_PassConformanceCases(t *testing.T) {
	directory := filepath.Join(nodetest.FindModuleRoot(t), "sdk", "conformance")
	for _, language := range []string{"go", "rust", "c"} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			module := buildModule(t, filepath.Join(directory, language))
			assertCasesPass(t, module, filepath.Join(directory, "cases.toml"))
			if language == "go" {
				assertCasesPass(t, module, filepath.Join(directory, "go", "garbage.toml"))
				assertCasesPass(t, module, filepath.Join(directory, "go", "clock.toml"))
			}
		})
	}
}

func TestBundledPolicies_PassTheirCases(t *testing.T) {
	t.Parallel()
	code, err := host.Unpack(bundle.Module)
	require.NoError(t, err)
	module := wasmtest.NewSpec(t, code, "").Module
	for _, file := range []string{"cases.toml", "deadline_cases.toml"} {
		assertCasesPass(t, module, filepath.Join(nodetest.FindModuleRoot(t), "plugins", file))
	}
}

func TestCreateProject_GoBuildsAndTestsOffline(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	directory := t.TempDir()
	require.NoError(t, CreateProject(directory, "go"))
	_, err := Build(directory)
	require.NoError(t, err)
	cmd := exec.Command("go", "test", "-vet=off", ".")
	cmd.Dir = directory
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.ErrorContains(t, CreateProject(directory, "rust"), "exists already")
}

func TestCreateProject_RustRunsCasesAndBenchmarks(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	require.NoError(t, CreateProject(directory, "rust"))
	module, file := buildModule(t, directory), filepath.Join(directory, "cases.toml")
	suite := assertCasesPass(t, module, file)
	timings, err := suite.BenchmarkCase(module, suite.Cases[0], 0)
	require.NoError(t, err)
	require.Len(t, timings, 3)
	assert.Positive(t, timings[1].Fuel)

	wrong := "gauges = 'backlog'\n[[case]]\nname = 'x'\nstep = [{gauges = {backlog = 500}, verdict = 'admit', status = 429}, {gauges = {other = 1}}]"
	require.NoError(t, os.WriteFile(file, []byte(wrong), 0o600))
	suite, err = ReadSuite(file)
	require.NoError(t, err)
	assert.Equal(t, []string{
		`step 1: verdict: got "shed", expected "admit"`, "step 1: status: got 503, expected 429",
		`step 2: there is no gauge "other"; list it under "gauges" at the top of the file`,
	}, suite.RunCase(module, suite.Cases[0], discard))
}

func TestCreateProject_CPassesItsCases(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	require.NoError(t, CreateProject(directory, "c"))
	assertCasesPass(t, buildModule(t, directory), filepath.Join(directory, "cases.toml"))
}

func TestCreateProject_AssemblyScriptPassesItsCases(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	require.NoError(t, CreateProject(directory, "assemblyscript"))
	assertCasesPass(t, buildModule(t, directory), filepath.Join(directory, "cases.toml"))
}

func TestAssemblyScriptSDK_PassesConformanceAndRuntimeCases(t *testing.T) {
	t.Parallel()
	directory := filepath.Join(nodetest.FindModuleRoot(t), "sdk", "conformance", "assemblyscript")
	module := buildModule(t, directory)
	assertCasesPass(t, module, filepath.Join(directory, "..", "cases.toml"))
	suite := assertCasesPass(t, module, filepath.Join(directory, "runtime.toml"))
	crash := &Case{Steps: []*Step{{Times: 1, Request: &Request{Path: "/crash"}}}}
	assert.Regexp(t, `plugin\.ts:\d+: crash requested`, suite.RunCase(module, crash, discard))
}

func TestExamplePlugin_PassesItsCases(t *testing.T) {
	t.Parallel()
	directory := filepath.Join(nodetest.FindModuleRoot(t), "examples", "plugin")
	assertCasesPass(t, buildModule(t, directory), filepath.Join(directory, "cases.toml"))
}

func TestAPIQuotasExample_PassesItsCases(t *testing.T) {
	t.Parallel()
	directory := filepath.Join(nodetest.FindModuleRoot(t), "examples", "api-quotas")
	assertCasesPass(t, buildModule(t, directory), filepath.Join(directory, "cases.toml"))
}
