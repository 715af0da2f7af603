package endpoint

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newNameClassifier returns a classifier whose values are the names of templates.
func newNameClassifier() *Classifier[string] {
	return NewClassifier(func(t Template) *string { return new(t.String()) })
}

func classifyGET(c *Classifier[string], path string) string {
	return *c.Classify("shop", []byte("GET"), []byte(path), false)
}

func TestClassify_CollapsesIDs(t *testing.T) {
	for path, expected := range map[string]string{
		"/":                   "/",
		"//v2/orders/":        "/v2/orders",
		"/items/7":            "/items/{id}",
		"/items/42/photos/43": "/items/{id}/photos/{id}",
		"/users/a@b.example":  "/users/{id}",
		"/a/b/c/d/e/f/g/h":    "/a/b/c/d/e/f",

		"/items/123e4567-e89b-12d3-a456-426614174000": "/items/{id}",
		"/" + strings.Repeat("x", maxNameLength+1):    "/{id}",
	} {
		assert.Equal(t, "shop GET "+expected, classifyGET(newNameClassifier(), path), path)
	}
}

func TestClassify_KeepsGRPCMethods(t *testing.T) {
	const path = "/google.cloud.bigquery.storage.v1beta2.BigQueryRead/ReadRows2024"
	assert.Equal(t, "shop POST "+path, *newNameClassifier().Classify("shop", []byte("POST"), []byte(path), true))
}

func TestClassify_TreatsLiteralWildcardAsID(t *testing.T) {
	c := newNameClassifier()
	expected := c.Classify("shop", []byte("POST"), []byte("/7"), false)
	for range 2 * minOccurrences {
		require.Same(t, expected, c.Classify("shop", []byte("POST"), []byte("/"+Wildcard), true))
	}
}

func TestClassify_GivesTemplateToSegmentOnceFrequent(t *testing.T) {
	c := newNameClassifier()
	for i := range eagerChildren {
		classifyGET(c, fmt.Sprint("/page", i))
	}
	for range minOccurrences - 1 {
		require.Equal(t, "shop GET /{id}", classifyGET(c, "/search"))
	}
	assert.Equal(t, "shop GET /search", classifyGET(c, "/search"))
}

func countNodes(n *node[string]) (count int) {
	for _, child := range n.children {
		count += 1 + countNodes(child)
	}
	if n.wildcard != nil {
		count += 1 + countNodes(n.wildcard)
	}
	return count
}

func TestClassify_StaysBoundedUnderRandomPaths(t *testing.T) {
	for seed := range uint64(8) {
		random, c := rand.New(rand.NewPCG(seed, 0)), newNameClassifier()
		expected := c.Classify("shop", []byte("GET"), []byte("/orders"), false)
		wordCount := 3 << (2 * seed) // Few words fill the classifier; many are all rare.
		for range 10_000 {
			var path []byte
			for range random.IntN(9) {
				word := random.IntN(wordCount)
				path = append(path, '/', 'a'+byte(word%26), 'a'+byte(word/26%26), 'a'+byte(word/676%26))
			}
			c.Classify("shop", []byte("GET"), path, random.IntN(2) == 0)
		}
		require.Equal(t, c.nodeCount, countNodes(c.root), "seed %d", seed)
		require.LessOrEqual(t, c.nodeCount, maxNodes, "seed %d", seed)
		require.LessOrEqual(t, c.endpointCount, MaxEndpoints, "seed %d", seed)
		require.Same(t, expected, c.Classify("shop", []byte("GET"), []byte("/orders"), false), "seed %d", seed)
		c.RemoveFunc(func(*string) bool { return true })
		require.Zero(t, c.nodeCount+c.endpointCount, "seed %d", seed)
	}
}

func TestRemoveFunc_FreesFullClassifier(t *testing.T) {
	c := newNameClassifier()
	kept := c.Insert(Template{"shop", "GET", "items"})
	for i := 0; !c.IsFull(); i++ {
		c.Insert(Template{fmt.Sprint("route-", i), "GET"})
	}
	assert.Equal(t, "shop GET /items", classifyGET(c, "/items/42"))
	assert.Equal(t, "*", classifyGET(c, "/orders"))
	assert.Nil(t, c.Insert(Template{"shop", "GET", "orders"}))

	c.RemoveFunc(func(name *string) bool { return name != kept })
	assert.Same(t, kept, c.Find("shop", []byte("GET"), []byte("/items"), false))
	assert.Equal(t, "shop GET /items/{id}", classifyGET(c, "/items/42"))
}

func TestFind_ReturnsInsertedTemplateAndCreatesNone(t *testing.T) {
	c := newNameClassifier()
	assert.Same(t, c.GetDefault(), c.Find("shop", []byte("GET"), []byte("/items/42"), false))
	assert.Zero(t, c.nodeCount)
	inserted := c.Insert(Template{"shop", "GET", "items", Wildcard})
	assert.Same(t, inserted, c.Find("shop", []byte("GET"), []byte("/items/42"), false))
	assert.Same(t, inserted, c.Insert(Template{"shop", "GET", "items", Wildcard}))
	assert.Same(t, c.GetDefault(), c.Insert(nil))
	assert.Nil(t, c.Insert(slices.Repeat(Template{"a"}, maxTemplateLength+1)))
}
