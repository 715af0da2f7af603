package event_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func TestDefinitions_CoverEveryKindOnce(t *testing.T) {
	source, err := os.ReadFile("kinds.go")
	require.NoError(t, err)
	var declared, defined []event.Kind
	for _, match := range regexp.MustCompile(` Kind = "(.+)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, event.Kind(match[1]))
	}
	for _, definition := range event.ListDefinitions() {
		defined = append(defined, definition.Kind)
		assert.NotEmpty(t, definition.Subject, definition.Kind)
		assert.NotEmpty(t, definition.Description, definition.Kind)
		if condition := definition.Condition; condition != (event.Condition{}) {
			assert.Equal(t, condition, condition.Start.GetDefinition().Condition)
			assert.Equal(t, condition, condition.End.GetDefinition().Condition)
		}
	}
	assert.ElementsMatch(t, declared, defined)
	assert.Zero(t, event.Kind("future.kind").GetDefinition())
}
