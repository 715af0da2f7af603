package inspect

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// Sessions counts a service's HTTP sessions, and lists those of one user.
type Sessions struct {
	Metrics  SessionMetrics `json:"figures"`
	Sessions []Session      `json:"sessions"`
}

// SessionMetrics are Tomcat's session metrics. 1.x has only Active and Limit.
type SessionMetrics struct {
	Active   *int64 `json:"active,omitempty"`
	Max      *int64 `json:"max,omitempty"` // The peak of Active.
	Limit    *int64 `json:"limit,omitempty"`
	Created  *int64 `json:"created,omitempty"`
	Expired  *int64 `json:"expired,omitempty"`
	Rejected *int64 `json:"rejected,omitempty"`
}

// A Session is a session of Spring Session.
type Session struct {
	ID             string    `json:"id"` // Masked, because it authenticates the user.
	Created        time.Time `json:"created"`
	LastUsed       time.Time `json:"last_used"`
	TimeoutSeconds int64     `json:"timeout_s"`
	IsExpired      bool      `json:"expired"`
	Attributes     []string  `json:"attributes"` // Their names.
}

const activeSessions, legacyActiveSessions = "tomcat.sessions.active.current", "httpsessions.active"

// FetchSessions reads the session metrics and, if user is not empty, that user's
// sessions. Actuator can list sessions only by user.
func (in *Instance) FetchSessions(ctx context.Context, user string) (Sessions, error) {
	s := Sessions{Sessions: []Session{}}
	f := &s.Metrics
	err := in.readMetricValues(ctx,
		metricMapping{target: &f.Active, metric: activeSessions, legacyName: legacyActiveSessions, legacyScale: 1},
		metricMapping{target: &f.Max, metric: "tomcat.sessions.active.max"},
		metricMapping{target: &f.Limit, legacyName: "httpsessions.max", legacyScale: 1},
		metricMapping{target: &f.Created, metric: "tomcat.sessions.created"},
		metricMapping{target: &f.Expired, metric: "tomcat.sessions.expired"},
		metricMapping{target: &f.Rejected, metric: "tomcat.sessions.rejected"},
	)
	if err != nil && !isNotFound(err) {
		return s, err
	}
	if user == "" && f.Active != nil {
		return s, nil
	}
	err = in.callEndpoint(ctx, sessionsEndpoint, func(target *url.URL) error {
		if user == "" {
			return in.probeEndpoint(ctx, target)
		}
		root, err := in.sendJSON(ctx, http.MethodGet, withQuery(target, "username", user), nil)
		s.Sessions = mapArray(root.Get("sessions"), parseSession)
		return err
	})
	return s, err
}

func parseSession(s gjson.Result) Session {
	return Session{
		ID: redact.Placeholder, Created: parseTime(s.Get("creationTime")), LastUsed: parseTime(s.Get("lastAccessedTime")),
		TimeoutSeconds: s.Get("maxInactiveInterval").Int(), IsExpired: s.Get("expired").Bool(),
		Attributes: mapArray(s.Get("attributeNames"), gjson.Result.String),
	}
}

func (in *Instance) hasSessionMetrics(ctx context.Context) bool {
	names, _ := in.ListMetricNames(ctx) // An error counts as no metrics.
	return slices.Contains(names, activeSessions) || slices.Contains(names, legacyActiveSessions)
}
