package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
	"github.com/tidegate/tidegate/proxy/internal/services/registry"
)

// maxHealthBytes bounds the health endpoint's response body.
const maxHealthBytes = 1 << 20

// Health is the status of a service or of one of its components.
type Health struct {
	Status     string            `json:"status"`
	Details    map[string]any    `json:"details,omitempty"`
	Components map[string]Health `json:"components,omitempty"`
}

// FetchHealth requests the registered health URL. A response that reports DOWN is a
// result and not an error.
func (in *Instance) FetchHealth(ctx context.Context) (Health, error) {
	target, err := url.Parse(in.HealthURL)
	if err != nil {
		return Health{}, errors.New("the health URL is not valid")
	}
	response, err := in.sendRequest(ctx, http.MethodGet, target, nil)
	if response == nil {
		return Health{}, err
	}
	if len(response.Text) > maxHealthBytes {
		return Health{}, wrapWithURL(target, fmt.Errorf("the response has %d bytes, expected at most 1 MiB", len(response.Text)))
	}
	status, reason := registry.ParseHealth(response.statusCode, response.contentType, []byte(response.Text))
	if reason != "" {
		return Health{}, cmp.Or(err, wrapWithURL(target, errors.New(reason)))
	}
	members, _ := decodeJSON(gjson.Parse(response.Text)).(map[string]any)
	health := parseHealthMembers(members)
	health.Status = string(status)
	return health, nil
}

// parseHealthMembers treats each object with a status as a component, and modifies members.
// 1.x has components and details beside the status, 2.0 has both under "details", and 2.2
// and later have components under "components".
func parseHealthMembers(members map[string]any) Health {
	health := Health{Details: map[string]any{}, Components: map[string]Health{}}
	health.Status, _ = members["status"].(string)
	delete(members, "status")
	for _, containerName := range []string{"details", "components"} {
		if nested, ok := members[containerName].(map[string]any); ok {
			delete(members, containerName)
			maps.Copy(members, nested)
		}
	}
	for name, member := range members {
		component, _ := member.(map[string]any)
		switch status, ok := component["status"].(string); {
		case !ok:
			health.Details[name] = maskDecoded(name, member)
		case redact.IsSecretName(name):
			health.Components[name] = Health{Status: status}
		default:
			health.Components[name] = parseHealthMembers(component)
		}
	}
	return health
}
