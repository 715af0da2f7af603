package native

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

const effectImports = `
(import "tidegate" "charge_quota" (func $charge_quota (param i32 i32 i64 i64 i64 i64 i32) (result i32)))
(import "tidegate" "request_text_at" (func $request_text_at (param i32 i32 i32 i32 i32) (result i32)))
(import "tidegate" "add_response_field" (func $add_response_field (param i32 i32 i32 i32)))
(import "tidegate" "set_refusal_body" (func $set_refusal_body (param i32 i32 i32 i32)))
(import "tidegate" "set_cost" (func $set_cost (param i32)))
(import "tidegate" "set_upstream" (func $set_upstream (param i32 i32) (result i32)))
(import "tidegate" "get_saturation" (func $get_saturation (param i32 i32) (result f64)))
(import "tidegate" "get_wall_time" (func $get_wall_time (result i64)))
(data (i32.const 0) "spare:query:a:cookie:a")`

// usesEveryEffect copies the query parameter "a" to a response header, and admits one request an hour.
const usesEveryEffect = `
(call $add_response_field (i32.const 0) (i32.const 5) (i32.const 200)
  (call $request_text_at (i32.const 5) (i32.const 8) (i32.const 0) (i32.const 200) (i32.const 100)))
(drop (call $request_text_at (i32.const 13) (i32.const 9) (i32.const 0) (i32.const 200) (i32.const 100)))
(call $set_refusal_body (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 5))
(call $set_cost (i32.const 9))
(drop (call $set_upstream (i32.const 0) (i32.const 5)))
(drop (call $get_saturation (i32.const 0) (i32.const 0)))
(drop (call $get_wall_time))
(i32.eqz (call $charge_quota (i32.const 0) (i32.const 5) (i64.const 1) (i64.const 3600000000000) (i64.const 0) (i64.const 1) (i32.const 100)))`

func newSplitExchange() *exchange.Exchange {
	ex := exchange.New()
	ex.Path, ex.Query = []byte("/"), []byte("b=1&a=x%0D%0Ay%21")
	ex.Headers.Add([]byte("Cookie"), []byte("b=1; a=2"))
	ex.Split = &exchange.Split{Destinations: []exchange.Destination{{Name: "shop", Weight: 1}, {Name: "spare"}}}
	return ex
}

func formatEffects(ex *exchange.Exchange) string {
	return fmt.Sprintf("%s %d %q %s", ex.GetDestination().Name, ex.Cost, ex.RefusalBody.Content, ex.ResponseHeaders)
}

func TestDecide_DropsEffectsInDryRunAndShadowMode(t *testing.T) {
	h := newHarness(t).install(newGuestSpec(t, usesEveryEffect, effectImports, ""))
	for i, step := range []struct {
		isDryRun, isShadow bool
		expectedAction     exchange.Action
		expectedEffects    string
	}{
		{true, false, exchange.Admit, `shop 0 "" []`},
		{false, true, exchange.Admit, `shop 0 "" []`}, // Only this step spends the token.
		{true, false, exchange.Shed, `shop 0 "" []`},
		{false, true, exchange.Shed, `shop 0 "" []`},
		{false, false, exchange.Shed, `spare 9 "spare" [{spare x%0D%0Ay!}]`},
	} {
		ex := newSplitExchange()
		ex.DryRun, ex.Shadow = step.isDryRun, step.isShadow
		assert.Equal(t, step.expectedAction, h.Decide(ex).Action, "step %d", i)
		assert.Equal(t, step.expectedEffects, formatEffects(ex), "step %d", i)
	}
}

func TestChargeQuota_RejectsInvalidArguments(t *testing.T) {
	for expected, arguments := range map[string][4]int64{
		"limit is 0, expected 1 to":            {0, 1e9, 0, 1},
		"period is 1µs, expected at least 1ms": {1, 1e3, 0, 1},
		"burst is -1, expected 0 to":           {1, 1e9, -1, 1},
		"cost is -1, expected at least 0":      {1, 1e9, 0, -1},
	} {
		decide := fmt.Sprintf("(call $charge_quota (i32.const 0) (i32.const 5) (i64.const %d) (i64.const %d) (i64.const %d) (i64.const %d) (i32.const 100))",
			arguments[0], arguments[1], arguments[2], arguments[3])
		h := newHarness(t).install(newGuestSpec(t, decide, effectImports, ""))
		require.Equal(t, host.FailedReason, h.decidePath("/").Reason)
		assert.Contains(t, h.Status().LastFailure.Error, expected)
	}
}

func TestDecide_MarksAssignedPriorityAndTenant(t *testing.T) {
	const imports = `(import "tidegate" "set_priority" (func $set_priority (param i32)))
		(import "tidegate" "set_tenant" (func $set_tenant (param i32 i32)))` + effectImports
	decide := fmt.Sprintf("(call $set_priority (i32.const %d)) (call $set_tenant (i32.const 0) (i32.const 5)) (i32.const 0)", exchange.Low)
	h := newHarness(t).install(newGuestSpec(t, decide, imports, ""))
	for _, isShadow := range []bool{false, true} {
		ex := newSplitExchange()
		ex.Shadow = isShadow
		require.Zero(t, h.Decide(ex))
		assert.Equal(t, !isShadow, ex.IsPriorityAssigned)
		assert.Equal(t, !isShadow, ex.IsTenantAssigned)
	}
}
