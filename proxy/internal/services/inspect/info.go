package inspect

import (
	"cmp"
	"context"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/services/actuator"
)

// Info is the content of a service's info endpoint.
type Info struct {
	Version string         `json:"version,omitempty"`
	Info    map[string]any `json:"info"`
}

// FetchInfo reads the info endpoint. A version in the registration's metadata takes precedence.
func (in *Instance) FetchInfo(ctx context.Context) (Info, error) {
	root, err := in.requestEndpoint(ctx, http.MethodGet, infoEndpoint, nil)
	if err != nil {
		return Info{}, err
	}
	info, ok := maskJSON("", root).(map[string]any)
	if !ok {
		return Info{}, newFormatError("info")
	}
	return Info{cmp.Or(in.GetVersion(), actuator.FindVersion(root)), info}, nil
}
