package actuatortest

import (
	"net/http"
	"time"
)

var fixtureTime = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func buildInfo() any {
	return object{"build": object{"artifact": "shop", "version": Version}, "git": object{"branch": "main"}, "licenceKey": Secret}
}

// buildHealth uses the format of 2.0 and 2.1 for 2.x: later releases use that of 3.x.
func buildHealth(bootVersion int) any {
	indicator := func(details object) object {
		if bootVersion == 1 {
			details["status"] = "UP"
			return details
		}
		return object{"status": "UP", "details": details}
	}
	indicators := object{
		"db":        indicator(object{"database": "PostgreSQL", "url": "postgres://shop:" + Secret + "@db/shop"}),
		"diskSpace": indicator(object{"total": 1 << 36, "free": 1 << 34, "threshold": 10 * mib}),
	}
	if bootVersion == 3 {
		return object{"status": "UP", "components": indicators}
	}
	return indicator(indicators)
}

func buildEnv(bootVersion int) any {
	legacy, sources := object{"profiles": list{"live"}}, list{}
	add := func(source string, values object) {
		properties := object{}
		for name, value := range values {
			properties[name] = object{"value": value}
		}
		legacy[source] = values
		sources = append(sources, object{"name": source, "properties": properties})
	}
	add("server.ports", object{"local.server.port": 8080})
	add("systemEnvironment", object{"DB_PASSWORD": Secret, "REDIS_URL": "redis://:" + Secret + "@cache:6379"})
	add("systemProperties", object{"java.version": "17.0.15", "sun.java.command": "shop.jar --mail.password=" + Secret + " --debug"})
	if bootVersion == 1 {
		return legacy
	}
	return object{"activeProfiles": list{"live"}, "propertySources": sources}
}

func buildThreadDump(bootVersion int) any {
	frame := func(class, method string, file any, line int) object {
		return object{"className": class, "methodName": method, "fileName": file, "lineNumber": line, "nativeMethod": line == -2}
	}
	dump := list{
		object{
			"threadName": "main", "threadId": 1, "threadState": "RUNNABLE", "daemon": false, "lockName": nil, "lockOwnerName": nil,
			"stackTrace": list{frame("sun.nio.ch.Net", "poll", "Net.java", -2), frame("com.example.shop.Stock", "load", "Stock.java", 88)},
		},
		object{
			"threadName": "http-nio-8080-exec-1", "threadId": 24, "threadState": "BLOCKED", "daemon": true,
			"lockName": "com.example.shop.Stock@1b6d3586", "lockOwnerName": "main",
			"stackTrace": list{frame("com.example.shop.Stock", "take", "Stock.java", 41), frame("jdk.proxy2.$Proxy9", "take", nil, -1)},
		},
	}
	if bootVersion == 1 {
		return dump
	}
	return object{"threads": dump}
}

func buildExchanges(bootVersion int) any {
	path := "/orders;jsessionid=" + Secret
	request, response := object{"accept": "*/*", "authorization": "Bearer " + Secret}, object{"Set-Cookie": "SESSION=" + Secret}
	if bootVersion == 1 {
		response["status"] = "201"
		return list{object{"timestamp": fixtureTime.UnixMilli(), "info": object{
			"method": "POST", "path": path, "timeTaken": "23", "headers": object{"request": request, "response": response},
		}}}
	}
	for _, headers := range []object{request, response} {
		for name, value := range headers {
			headers[name] = list{value}
		}
	}
	exchange := object{
		"timestamp": fixtureTime, "timeTaken": 23,
		"request":  object{"method": "POST", "uri": "http://shop.example" + path, "headers": request},
		"response": object{"status": 201, "headers": response},
	}
	if bootVersion == 2 {
		return object{"traces": list{exchange}}
	}
	exchange["timeTaken"] = "PT0.023S"
	return object{"exchanges": list{exchange}}
}

func listSessions(r *http.Request) any {
	switch r.URL.Query().Get("username") {
	case "":
		return http.StatusBadRequest
	case User:
		return object{"sessions": list{object{
			"id": Secret, "attributeNames": list{"cart"}, "creationTime": fixtureTime, "lastAccessedTime": fixtureTime.Add(time.Minute),
			"maxInactiveInterval": 1800, "expired": false,
		}}}
	}
	return object{"sessions": list{}}
}
