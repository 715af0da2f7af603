package host_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
	"github.com/tidegate/tidegate/proxy/internal/wasm/wasmtest"
)

// newInstanceFactory returns a function that instantiates the module in text, whatever its exports.
func newInstanceFactory(t *testing.T, text string) func() (*host.Instance, error) {
	var env *host.Env
	spec := wasmtest.NewSpec(t, wasmtest.Assemble(t, text), "")
	spec.Load = func(e *host.Env) (_ host.Program, _ error) {
		env = e
		return
	}
	_, err := host.NewPlugin("test", event.NewJournal("test"), slog.New(slog.DiscardHandler)).Prepare(spec)
	require.NoError(t, err)
	return func() (*host.Instance, error) { return env.NewInstance(nil, func(*host.Instance) error { return nil }) }
}

func TestImage_IsCopyOnWritePerInstance(t *testing.T) {
	data := strings.Repeat("0123456789", 30_000)
	module := func(pages int) string {
		return fmt.Sprintf(`(module (memory (export "memory") %d) (data (i32.const 5000) %q) (data (i32.const 7) "first"))`, pages, data)
	}
	for name, pages := range map[string]int{"on the heap": 5, "mapped": 32} {
		t.Run(name, func(t *testing.T) {
			expected := make([]byte, pages<<16)
			copy(expected[5000:], data)
			copy(expected[7:], "first")
			start := newInstanceFactory(t, module(pages))
			for range 2 {
				in, err := start()
				require.NoError(t, err)
				t.Cleanup(in.Close)
				memory, _ := in.Memory.Read(0, in.Memory.Size())
				require.Equal(t, expected, memory)
				copy(memory, data) // The next instance must not see this.
			}
		})
	}
	_, err := newInstanceFactory(t, module(4))()
	assert.ErrorContains(t, err, "data")
}
