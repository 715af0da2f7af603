package listener

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/problem"
	"github.com/tidegate/tidegate/proxy/internal/dataplane/router"
)

const challengePathPrefix = "/.well-known/acme-challenge/"

// findChallengeResponse returns the response body for a pending HTTP-01 challenge (RFC 8555,
// section 8.3). Other tokens go to the routes, since a service may use ACME too.
func (s *Setup) findChallengeResponse(ex *exchange.Exchange) (body string, isPending bool) {
	if s.GetChallengeResponse == nil {
		return "", false
	}
	token, isChallenge := bytes.CutPrefix(ex.RawPath, []byte(challengePathPrefix))
	if !isChallenge {
		return "", false
	}
	return s.GetChallengeResponse(strings.ToLower(string(router.StripPort(ex.Host))), string(token))
}

// A challengeHandler responds with a key authorization.
type challengeHandler string

func (h challengeHandler) Serve(_ *exchange.Exchange, w exchange.ResponseWriter) error {
	return problem.WriteText(w, http.StatusOK, string(h))
}
