package demo

import (
	"encoding/json"
	"maps"
	"net/http"
	"runtime"
	"slices"
)

type jsonObject = map[string]any

// registerActuator adds Spring Boot Actuator endpoints to mux. The node polls them for
// the shop's thread pool, and the dashboard shows them.
func (s *shop) registerActuator(mux *http.ServeMux) {
	links := func(r *http.Request) any {
		all := jsonObject{}
		for _, name := range []string{"health", "info", "metrics", "env"} {
			all[name] = jsonObject{"href": "http://" + r.Host + "/actuator/" + name}
		}
		return jsonObject{"_links": all}
	}
	for path, describe := range map[string]func(*http.Request) any{
		"": links,
		"/health": func(*http.Request) any {
			queue := jsonObject{"status": "UP", "details": jsonObject{"backlog": s.backlog()}}
			return jsonObject{"status": "UP", "components": jsonObject{"queue": queue}}
		},
		"/info": func(*http.Request) any {
			return jsonObject{"build": jsonObject{"name": "shop", "version": "1.0.0"}, "runtime": runtime.Version()}
		},
		"/env": func(*http.Request) any {
			return jsonObject{"activeProfiles": []string{"demo"}, "propertySources": []jsonObject{{"name": "shop", "properties": jsonObject{
				"shop.workers": jsonObject{"value": workerCount}, "shop.order-time": jsonObject{"value": orderDuration.String()},
			}}}}
		},
		"/metrics": func(*http.Request) any { return jsonObject{"names": slices.Sorted(maps.Keys(s.getMetrics()))} },
		"/metrics/{name}": func(r *http.Request) any {
			value, ok := s.getMetrics()[r.PathValue("name")]
			if !ok {
				return nil
			}
			return jsonObject{"name": r.PathValue("name"), "measurements": []jsonObject{{"statistic": "VALUE", "value": value}}}
		},
	} {
		mux.HandleFunc("GET /actuator"+path, func(w http.ResponseWriter, r *http.Request) {
			description := describe(r)
			if description == nil {
				http.NotFound(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/vnd.spring-boot.actuator.v3+json")
			_ = json.NewEncoder(w).Encode(description) // Fails only if the client has disconnected.
		})
	}
}

func (s *shop) getMetrics() map[string]int64 {
	return map[string]int64{
		"executor.active": s.busyCount.Load(), "executor.completed": s.completedCount.Load(), "executor.queued": int64(s.backlog()),
		"executor.pool.core": workerCount, "executor.pool.max": workerCount,
	}
}
