package inspect

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// A Thread is one thread of a dump.
type Thread struct {
	ID        int64    `json:"id"`
	Name      string   `json:"name"`
	State     string   `json:"state"`
	IsDaemon  bool     `json:"daemon"`         // Always false on Java 8, which does not report it.
	Lock      string   `json:"lock,omitempty"` // The lock that the thread waits for.
	LockOwner string   `json:"lock_owner,omitempty"`
	Stack     []string `json:"stack"` // Innermost first.
}

// DumpThreads requests a thread dump from the service.
func (in *Instance) DumpThreads(ctx context.Context) ([]Thread, error) {
	threads, err := in.requestEndpoint(ctx, http.MethodGet, threadsEndpoint, nil)
	if err != nil {
		return nil, err
	}
	if threads.IsObject() { // 1.x returns the array at the top level.
		threads = threads.Get("threads")
	}
	if !threads.IsArray() {
		return nil, newFormatError("threaddump")
	}
	return mapArray(threads, func(t gjson.Result) Thread {
		return Thread{
			ID: t.Get("threadId").Int(), Name: redact.MaskText(t.Get("threadName").Str), State: t.Get("threadState").Str,
			IsDaemon: t.Get("daemon").Bool(), Stack: mapArray(t.Get("stackTrace"), formatStackFrame),
			Lock: t.Get("lockName").Str, LockOwner: redact.MaskText(t.Get("lockOwnerName").Str),
		}
	}), nil
}

// formatStackFrame formats f as a line of a Java stack trace.
func formatStackFrame(f gjson.Result) string {
	location := f.Get("fileName").Str
	switch line := f.Get("lineNumber"); {
	case f.Get("nativeMethod").Bool():
		location = "Native Method"
	case location == "":
		location = "Unknown Source"
	case line.Int() > 0:
		location += ":" + line.String()
	}
	return fmt.Sprintf("%s.%s(%s)", f.Get("className").Str, f.Get("methodName").Str, location)
}
