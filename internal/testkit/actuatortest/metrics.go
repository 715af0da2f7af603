package actuatortest

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

const mib = 1 << 20

type tags = map[string]string

// A series is one of Micrometer's meters.
type series struct {
	name, unit, statistic string
	tags                  tags
	value                 float64
}

func listMeters() []series {
	eden, old := tags{"area": "heap", "id": "G1 Eden Space"}, tags{"area": "heap", "id": "G1 Old Gen"}
	metaspace := tags{"area": "nonheap", "id": "Metaspace"}
	return []series{
		{"jvm.memory.used", "bytes", "VALUE", eden, 20 * mib},
		{"jvm.memory.used", "bytes", "VALUE", old, 100 * mib},
		{"jvm.memory.used", "bytes", "VALUE", metaspace, 64 * mib},
		{"jvm.memory.committed", "bytes", "VALUE", eden, 56 * mib},
		{"jvm.memory.committed", "bytes", "VALUE", old, 200 * mib},
		{"jvm.memory.max", "bytes", "VALUE", eden, -1},
		{"jvm.memory.max", "bytes", "VALUE", old, 512 * mib},
		{"jvm.threads.live", "threads", "VALUE", nil, 31},
		{"tomcat.sessions.active.current", "sessions", "VALUE", nil, 3},
		{"tomcat.sessions.active.max", "sessions", "VALUE", nil, 9},
		{"tomcat.sessions.created", "sessions", "COUNT", nil, 40},
		{"tomcat.sessions.expired", "sessions", "COUNT", nil, 37},
		{"tomcat.sessions.rejected", "sessions", "COUNT", nil, 0},
	}
}

func buildMetrics(bootVersion int) any {
	if bootVersion == 1 { // Memory is in KiB.
		return object{
			"heap.used": 120 << 10, "heap.committed": 256 << 10, "heap": 512 << 10, "nonheap.used": 64 << 10, "nonheap": 0,
			"threads": 31, "httpsessions.active": 3, "httpsessions.max": -1, "systemload.average": 0.25,
		}
	}
	var names []string
	for _, s := range listMeters() {
		names = append(names, s.name)
	}
	return object{"names": slices.Compact(names)}
}

// getMetric sums the series that have all the requested tags.
func getMetric(r *http.Request) any {
	var found []series
	sum, valuesByTag := 0.0, map[string][]string{}
	for _, s := range listMeters() {
		remainingTags, matches := maps.Clone(s.tags), s.name == r.PathValue("requiredMetricName")
		for _, tag := range r.URL.Query()["tag"] {
			name, value, _ := strings.Cut(tag, ":")
			matches = matches && s.tags[name] == value
			delete(remainingTags, name)
		}
		if !matches {
			continue
		}
		found = append(found, s)
		sum += s.value
		for name, value := range remainingTags {
			valuesByTag[name] = slices.Compact(append(valuesByTag[name], value))
		}
	}
	if found == nil {
		return http.StatusNotFound
	}
	available := list{}
	for _, name := range slices.Sorted(maps.Keys(valuesByTag)) {
		available = append(available, object{"tag": name, "values": valuesByTag[name]})
	}
	return object{
		"name": found[0].name, "description": nil, "baseUnit": found[0].unit, "availableTags": available,
		"measurements": list{object{"statistic": found[0].statistic, "value": sum}},
	}
}
