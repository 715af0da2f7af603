package httpclient

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDocument_RejectsDeepNesting(t *testing.T) {
	d, err := ReadDocument(strings.NewReader(strings.Repeat("[", int(maxDocumentSize))))
	require.NoError(t, err)
	_, err = d.JSON()
	assert.ErrorContains(t, err, "not JSON")
	assert.ErrorContains(t, err, "exceeded max depth")
}
