package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/tidegate/tidegate/proxy/internal/platform/jsonobject"
)

const maxBodyBytes = 1 << 20

// readBody returns a request's body without its byte order mark.
func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, newProblem(http.StatusRequestEntityTooLarge, "the body is larger than 1 MiB")
	} else if err != nil {
		return nil, newProblem(http.StatusBadRequest, "read the body: %v", err)
	}
	return bytes.TrimPrefix(body, []byte("\uFEFF")), nil
}

// readJSON decodes a request's body into target, and rejects unknown members.
func readJSON(r *http.Request, target any) error {
	body, err := readBody(r)
	if err != nil {
		return err
	}
	return decodeJSON(body, target)
}

func decodeJSON(body []byte, target any) error {
	if err := jsonobject.Decode(body, target, true); err != nil {
		return newProblem(http.StatusBadRequest, "invalid request body: %v", err)
	}
	return nil
}
