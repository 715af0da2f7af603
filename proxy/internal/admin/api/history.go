package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config/decode"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/history"
)

// RegisterHistory adds the last hour's series, for charts.
func (a *API) RegisterHistory(h *history.History) {
	const stepCount, maxSeriesCount = 300, 100
	a.handleJSON("GET /api/v1/history", accessAdmin, func(r *http.Request) (any, error) {
		query := r.URL.Query()
		span, err := decode.ParseDuration(cmp.Or(query.Get("span"), "1h"))
		if err != nil {
			return nil, newProblem(http.StatusBadRequest, "span: %v", err)
		}
		if len(query["series"]) > maxSeriesCount {
			return nil, newProblem(http.StatusBadRequest, "found %d series, expected at most %d", len(query["series"]), maxSeriesCount)
		}
		return h.BuildChart(time.Now(), query["series"], span, stepCount), nil
	})
}
