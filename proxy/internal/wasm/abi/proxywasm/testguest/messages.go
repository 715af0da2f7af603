//go:build wasip1

package main

import (
	"bytes"
	"fmt"

	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm"
	"github.com/proxy-wasm/proxy-wasm-go-sdk/proxywasm/types"
)

// headerEditor edits request and response headers, and performs the action that X-Do names.
type headerEditor struct {
	types.DefaultHttpContext
	do, path string
}

func (f *headerEditor) OnHttpRequestHeaders(count int, end bool) types.Action {
	f.do, f.path = getHeader("x-do"), getHeader(":path")
	must(proxywasm.AddHttpRequestHeader("x-added", "yes"))
	must(proxywasm.ReplaceHttpRequestHeader("x-replaced", "new"))
	must(proxywasm.RemoveHttpRequestHeader("x-removed"))
	switch f.do {
	case "list":
		all, err := proxywasm.GetHttpRequestHeaders()
		must(err)
		return sendReply(200, all, count, end)
	case "rewrite":
		must(proxywasm.ReplaceHttpRequestHeaders([][2]string{{":path", "/new?q=1"}, {":method", "PUT"}, {"host", "inner"}, {"x-only", "this"}}))
	case "corrupt":
		for _, bad := range [][2]string{{":path", "/ HTTP/1.1"}, {":method", "HEAD"}, {"x", "a\r\nb: c"}, {"a b", "c"}} {
			must(proxywasm.AddHttpRequestHeader("x-refused", fmt.Sprint(proxywasm.ReplaceHttpRequestHeader(bad[0], bad[1]) == types.ErrorStatusBadArgument)))
		}
		must(proxywasm.ReplaceHttpRequestHeader("content-length", "1"))
		must(proxywasm.AddHttpRequestHeader("transfer-encoding", "gzip"))
	case "refuse":
		return sendReply(429, "slow down")
	case "panic":
		panic("as asked")
	}
	return types.ActionContinue
}

func (f *headerEditor) OnHttpResponseHeaders(int, bool) types.Action {
	status, err := proxywasm.GetHttpResponseHeader(":status")
	must(err)
	must(proxywasm.AddHttpResponseHeader("x-saw", status+" for "+f.path))
	switch f.do {
	case "status":
		must(proxywasm.ReplaceHttpResponseHeader(":status", "202"))
	case "replace":
		return sendReply(404, "hidden")
	}
	return types.ActionContinue
}

// bodyBufferer buffers both bodies and resizes them.
type bodyBufferer struct{ types.DefaultHttpContext }

func (*bodyBufferer) OnHttpRequestBody(size int, end bool) types.Action {
	if !end {
		return types.ActionPause
	}
	if body, _ := proxywasm.GetHttpRequestBody(0, size); bytes.Contains(body, []byte("attack")) {
		return sendReply(403, "no")
	}
	must(proxywasm.PrependHttpRequestBody([]byte("<")))
	must(proxywasm.AppendHttpRequestBody([]byte(">")))
	return types.ActionContinue
}

func (*bodyBufferer) OnHttpRequestTrailers(int) types.Action {
	sum, _ := proxywasm.GetHttpRequestTrailer("x-sum")
	must(proxywasm.ReplaceHttpRequestTrailer("x-sum", sum+" checked"))
	return types.ActionContinue
}

func (*bodyBufferer) OnHttpResponseBody(size int, end bool) types.Action {
	if !end {
		return types.ActionPause
	}
	body, _ := proxywasm.GetHttpResponseBody(0, size)
	must(proxywasm.ReplaceHttpResponseBody(bytes.ReplaceAll(body, []byte("secret"), []byte("*"))))
	return types.ActionContinue
}

func (*bodyBufferer) OnHttpResponseTrailers(int) types.Action {
	must(proxywasm.AddHttpResponseTrailer("x-seen", "yes"))
	return types.ActionContinue
}

// chunkRewriter replaces each "a" in the request with "bc" and removes each "c" from the response, while streaming.
type chunkRewriter struct{ types.DefaultHttpContext }

func (*chunkRewriter) OnHttpRequestHeaders(int, bool) types.Action {
	must(proxywasm.RemoveHttpRequestHeader("content-length"))
	return types.ActionContinue
}

func (*chunkRewriter) OnHttpRequestBody(size int, _ bool) types.Action {
	body, _ := proxywasm.GetHttpRequestBody(0, size)
	must(proxywasm.ReplaceHttpRequestBody(bytes.ReplaceAll(body, []byte("a"), []byte("bc"))))
	return types.ActionContinue
}

func (*chunkRewriter) OnHttpResponseHeaders(int, bool) types.Action {
	must(proxywasm.RemoveHttpResponseHeader("content-length"))
	return types.ActionContinue
}

func (*chunkRewriter) OnHttpResponseBody(size int, _ bool) types.Action {
	body, _ := proxywasm.GetHttpResponseBody(0, size)
	must(proxywasm.ReplaceHttpResponseBody(bytes.ReplaceAll(body, []byte("c"), nil)))
	return types.ActionContinue
}
