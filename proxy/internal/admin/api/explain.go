package api

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientconn"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/listener/clientip"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/pipeline"
	"github.com/tidegate/tidegate/proxy/internal/platform/http1"
)

// ExplainRequest is the body of POST /api/v1/explain.
type ExplainRequest struct {
	Method  string            `json:"method,omitempty"` // GET by default.
	URL     string            `json:"url"`              // Absolute, or a path and query.
	Headers map[string]string `json:"fields,omitempty"`
	Client  string            `json:"client,omitempty"` // An address; 127.0.0.1 by default.
}

// RegisterExplain adds the endpoint that evaluates a request as a dry run.
func (a *API) RegisterExplain(p *pipeline.Pipeline) {
	a.handleJSON("POST /api/v1/explain", accessAdmin, func(r *http.Request) (any, error) {
		var request ExplainRequest
		if err := readJSON(r, &request); err != nil {
			return nil, err
		}
		ex := exchange.New()
		defer ex.Finish()
		if err := request.fillExchange(ex); err != nil {
			return nil, err
		}
		return p.Explain(ex), nil
	})
}

// fillExchange sets ex as a listener would for the request that r describes.
func (r ExplainRequest) fillExchange(ex *exchange.Exchange) (err error) {
	ex.Client, err = netip.ParseAddr(cmp.Or(r.Client, "127.0.0.1"))
	if err != nil {
		return newProblem(http.StatusBadRequest, `"client" is %q, expected an IP address`, r.Client)
	}
	target, _, _ := strings.Cut(strings.TrimSpace(r.URL), "#")
	if target == "" {
		return newProblem(http.StatusBadRequest, `"url" is required, such as "http://shop.example.com/cart" or "/cart"`)
	} else if target[0] != '/' && !strings.Contains(target, "://") {
		target = "http://" + target
	}
	ex.Method = []byte(strings.ToUpper(cmp.Or(r.Method, http.MethodGet)))
	ex.TLS = strings.HasPrefix(strings.ToLower(target), "https:")
	if failure := clientconn.SetTarget(ex, []byte(target)); failure != nil {
		return newProblem(http.StatusBadRequest, "%v", failure.Err)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		switch value := []byte(r.Headers[name]); {
		case !http1.IsValidName(name) || !http1.IsValidValue(value):
			return newProblem(http.StatusBadRequest, "header %q has a character that HTTP does not allow", name)
		case strings.EqualFold(name, "Host"):
			ex.Host = value
		case strings.EqualFold(name, "Upgrade"):
			ex.Upgrade = value
		case !http1.IsReserved(name):
			ex.Headers.Add([]byte(name), value)
		}
	}
	clientip.Proxies(nil).Identify(ex)
	return nil
}
