package devtool

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
	"github.com/tidegate/tidegate/proxy/internal/wasm/host"
)

// RunCase runs c against module and returns one line per failed expectation. The plugin's messages go to log.
func (s *Suite) RunCase(module *host.Module, c *Case, log *slog.Logger) []string {
	r, err := s.startGate(module, c, log)
	switch {
	case err != nil && c.Error == "":
		return []string{"the plugin does not load: " + err.Error()}
	case err != nil && !strings.Contains(err.Error(), c.Error):
		return []string{fmt.Sprintf("error: got %q, expected it to contain %q", err, c.Error)}
	case err != nil:
		return nil
	}
	defer r.Close()
	var all []string
	if c.Error != "" {
		all = append(all, fmt.Sprintf("error: got none, expected %q", c.Error))
	}
	for i, step := range c.Steps {
		for _, line := range r.runStep(step) {
			all = append(all, fmt.Sprintf("step %d: %s", i+1, line))
		}
	}
	if last := r.Status().LastFailure; last != nil && len(all) > 0 {
		all = append(all, strings.Split("the plugin's last failure: "+last.Error+"\n"+last.Trace, "\n")...)
	}
	return all
}

// differences lists a step's failed expectations, without duplicates.
type differences []string

func (d *differences) add(format string, args ...any) {
	const maxLines = 20
	if line := fmt.Sprintf(format, args...); !slices.Contains(*d, line) && len(*d) < maxLines {
		*d = append(*d, line)
	}
}

func compareValue[T comparable](d *differences, key string, expected *T, actual T) {
	if expected != nil && *expected != actual {
		d.add("%s: got %s, expected %s", key, formatValue(actual), formatValue(*expected))
	}
}

func formatValue(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("%q", text)
	}
	return fmt.Sprint(value)
}

func (s *Step) countRequests() int {
	if s.Request == nil && s.Response == nil && s.Times == 1 && reflect.ValueOf(s.Expected).IsZero() {
		return 0
	}
	return s.Times
}

func (r *testGate) runStep(step *Step) (d differences) {
	if err := r.prepareStep(step); err != nil {
		return differences{err.Error()}
	}
	if step.countRequests() > 0 {
		r.sendRequests(step, &d)
	}
	status := r.Status()
	if status.Failures > r.failures && !step.expectsFailure() {
		d.add(`the plugin failed; to expect that, write reason = "plugin failed"`)
	}
	r.failures = status.Failures
	_, closed := r.Closed()
	compareValue(&d, "closed", step.Closed, closed)
	for _, name := range slices.Sorted(maps.Keys(step.Published)) {
		actual := math.NaN()
		if g := r.gauges[name]; g != nil {
			actual, _ = g.Value()
		}
		d.compareFloat("published."+name, step.Published[name], actual)
	}
	for _, name := range slices.Sorted(maps.Keys(step.Metrics)) {
		if actual, defined := status.Metrics[name]; defined {
			d.compareFloat("metrics."+name, step.Metrics[name], actual)
		} else {
			d.add("metrics.%s: the plugin has defined no such metric", name)
		}
	}
	return d
}

func (d *differences) compareFloat(key string, expected, actual float64) {
	const tolerance = 1e-9
	if math.IsNaN(actual) || math.Abs(actual-expected) > tolerance*max(math.Abs(expected), 1) {
		d.add("%s: got %v, expected %v", key, actual, expected)
	}
}

func (r *testGate) sendRequests(step *Step, d *differences) {
	refused := 0
	for range step.Times {
		ex, err := r.buildExchange(step.Request)
		if err != nil {
			d.add("%v", err)
			return
		}
		result := r.serveRequest(ex, step.Response)
		if ex.Verdict.Action != exchange.Admit {
			refused++
		}
		step.check(ex, result, d)
		ex.Finish()
	}
	if expected := step.Refused; expected != nil && (refused < expected.Min || refused > expected.Max) {
		d.add("refused: got %d, expected %d to %d", refused, expected.Min, min(expected.Max, step.Times))
	}
}

func (e *Expected) check(ex *exchange.Exchange, result *result, d *differences) {
	if result.err != nil {
		d.add("the request failed: %v", result.err)
	}
	v := ex.Verdict
	compareValue(d, "verdict", e.Verdict, v.Action.String())
	compareValue(d, "status", e.Status, result.status)
	compareValue(d, "reason", e.Reason, v.Reason)
	compareValue(d, "retry_after", e.RetryAfter, v.RetryAfter)
	compareValue(d, "gauge", e.Gauge, v.Gauge)
	compareValue(d, "threshold", e.Threshold, v.Threshold)
	compareValue(d, "priority", e.Priority, ex.Priority)
	compareValue(d, "tenant", e.Tenant, string(ex.Tenant))
	d.compareHeaders("fields.", e.Headers, ex.Headers)
	d.compareHeaders("refusal_fields.", e.RefusalHeaders, ex.RefusalHeaders)
	d.compareHeaders("response_fields.", e.ResponseHeaders, slices.Concat(result.response.Header.Headers, ex.ResponseHeaders))
	compareValue(d, "refusal_body", e.RefusalBody, string(ex.RefusalBody.Content))
	compareValue(d, "refusal_content_type", e.RefusalContentType, string(ex.RefusalBody.ContentType))
	compareValue(d, "cost", e.Cost, max(ex.Cost, 1))
	compareValue(d, "upstream", e.Upstream, cmp.Or(ex.GetDestination(), new(exchange.Destination)).Name)
	compareValue(d, "response_body", e.ResponseBody, string(result.response.Body))
	compareValue(d, "forwarded", e.IsForwarded, result.isForwarded)
	compareValue(d, "path", e.Path, string(ex.Target))
	compareValue(d, "body", e.Body, string(result.forwardedBody))
}

func (d *differences) compareHeaders(prefix string, expected map[string][]string, actual httpmsg.Headers) {
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		var values []string
		for _, header := range actual {
			if header.HasName(name) {
				values = append(values, string(header.Value))
			}
		}
		if len(expected[name]) == 1 {
			first, _ := actual.Get(name)
			compareValue(d, prefix+name, &expected[name][0], string(first))
		} else if !slices.Equal(values, expected[name]) {
			d.add("%s%s: got %q, expected %q", prefix, name, values, expected[name])
		}
	}
}
