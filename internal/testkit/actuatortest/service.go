// Package actuatortest mocks the Actuator of one Spring Boot service in the formats of 1.5, 2.x and 3.x.
package actuatortest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Fixture values of every service.
const (
	Version = "4.2.0"
	// Logger inherits INFO from ROOT until it is given a level.
	Logger = "com.example.shop"
	// User has one session, in 2.x and 3.x.
	User = "ada"
	// Secret appears wherever a real service would expose a credential.
	Secret = "hunter2"
)

// Options configure a Service.
type Options struct {
	Boot     int      // 1, 2 or 3.
	Hide     []string // The ids of endpoints that are not exposed.
	Password string   // If set, the Actuator requires Basic authentication as "admin".
	Jolokia  string   // If set, the URL of an agent that becomes the jolokia endpoint.
}

// A Service listens on loopback until the test ends.
type Service struct {
	*httptest.Server

	Management string // The Actuator's URL.

	options Options
	t       testing.TB
	mux     *http.ServeMux
	links   object

	mu     sync.Mutex
	levels map[string]string // By logger; empty where it inherits.
}

type (
	object = map[string]any
	list   = []any
)

// Start returns a service that is listening.
func Start(t testing.TB, options Options) *Service {
	t.Helper()
	s := &Service{options: options, t: t, mux: http.NewServeMux(), levels: map[string]string{"ROOT": "INFO", "com.example": "", Logger: ""}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.Management = "http://" + s.Listener.Addr().String() + s.getBasePath()
	s.links = object{"self": object{"href": s.Management, "templated": false}}
	if options.Boot > 1 {
		s.mux.Handle("GET /actuator", s.newHandler(func(*http.Request) any { return object{"_links": s.links} }))
		s.addEndpoint("sessions", "GET", s.newHandler(listSessions))
		s.addEndpoint("metrics", "GET /{requiredMetricName}", s.newHandler(getMetric))
	}
	s.addEndpoint("info", "GET", s.newStaticHandler(buildInfo()))
	s.addEndpoint("health", "GET", s.newStaticHandler(buildHealth(options.Boot)))
	s.addEndpoint("env", "GET", s.newStaticHandler(buildEnv(options.Boot)))
	s.addEndpoint("metrics", "GET", s.newStaticHandler(buildMetrics(options.Boot)))
	s.addEndpoint([]string{"dump", "threaddump", "threaddump"}[options.Boot-1], "GET", s.newStaticHandler(buildThreadDump(options.Boot)))
	s.addEndpoint([]string{"trace", "httptrace", "httpexchanges"}[options.Boot-1], "GET", s.newStaticHandler(buildExchanges(options.Boot)))
	s.addEndpoint("loggers", "GET", s.newHandler(s.listLoggers))
	s.addEndpoint("loggers", "POST /{name}", http.HandlerFunc(s.setLevel))
	if options.Jolokia != "" {
		agent, err := url.Parse(options.Jolokia)
		require.NoError(t, err)
		s.addEndpoint("jolokia", "POST", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = agent }})
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// BuildRegistration returns the body with which the service's client would register.
func (s *Service) BuildRegistration(name string) string {
	metadata := object{}
	if s.options.Password != "" {
		metadata = object{"user.name": "admin", "user.password": s.options.Password}
	}
	body, err := json.Marshal(object{
		"name": name, "serviceUrl": s.URL + "/", "managementUrl": s.Management, "healthUrl": s.Management + "/health", "metadata": metadata,
	})
	require.NoError(s.t, err)
	return string(body)
}

func (s *Service) getBasePath() string {
	if s.options.Boot == 1 {
		return ""
	}
	return "/actuator"
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); s.options.Password != "" && (user != "admin" || password != s.options.Password) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// addEndpoint adds an operation, a method and perhaps a selector, to an endpoint.
func (s *Service) addEndpoint(id, operation string, handler http.Handler) {
	if slices.Contains(s.options.Hide, id) {
		return
	}
	method, selector, _ := strings.Cut(operation, " ")
	path := s.getBasePath() + "/" + id + selector
	s.mux.Handle(method+" "+path, handler)
	s.mux.HandleFunc("OPTIONS "+path, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Allow", method) })
	s.links[id+strings.NewReplacer("/{", "-", "}", "").Replace(selector)] = object{"href": s.Management + "/" + id + selector, "templated": selector != ""}
}

// newHandler returns a handler that writes the result of read: an int as the status, anything else as JSON.
func (s *Service) newHandler(read func(*http.Request) any) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := read(r)
		if status, ok := body.(int); ok {
			w.WriteHeader(status)
			return
		}
		encoded, err := json.Marshal(body)
		assert.NoError(s.t, err)
		w.Header().Set("Content-Type", fmt.Sprintf("application/vnd.spring-boot.actuator.v%d+json", s.options.Boot))
		_, _ = w.Write(encoded) // The client may have disconnected.
	})
}

func (s *Service) newStaticHandler(body any) http.Handler {
	return s.newHandler(func(*http.Request) any { return body })
}
