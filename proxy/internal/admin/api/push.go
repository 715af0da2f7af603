package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/cluster/pushgauge"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
)

// A Push is the body of PUT /api/v1/gauges/{name}.
type Push struct {
	Value    json.RawMessage `json:"value"`              // In any form that gauge.ParseJSONNumber accepts.
	Instance string          `json:"instance,omitempty"` // Identifies the sender, if there are several.
}

// RegisterPushes adds the endpoint through which services set gauges.
func (a *API) RegisterPushes(receiver *pushgauge.Receiver) {
	const maxInstanceBytes = 256
	a.handleJSON("PUT /api/v1/gauges/{name}", accessService, func(r *http.Request) (any, error) {
		var push Push
		if err := readJSON(r, &push); err != nil {
			return nil, err
		}
		value, err := gauge.ParseJSONNumber(gjson.ParseBytes(push.Value))
		switch {
		case push.Value == nil:
			return nil, newProblem(http.StatusBadRequest, `"value" is missing; send a number, as in {"value": 3}`)
		case err != nil:
			return nil, newProblem(http.StatusBadRequest, `"value": %v`, err)
		case len(push.Instance) > maxInstanceBytes:
			return nil, newProblem(http.StatusBadRequest, `"instance" has %d bytes, expected at most %d`, len(push.Instance), maxInstanceBytes)
		}
		name := r.PathValue("name")
		if err := receiver.Push(name, push.Instance, value); errors.Is(err, pushgauge.ErrNotPushed) {
			return nil, newProblem(http.StatusNotFound, `there is no gauge %q with source = "push"`, name)
		} else if err != nil {
			return nil, newProblem(http.StatusTooManyRequests, "%v", err)
		}
		return nil, nil
	})
}
