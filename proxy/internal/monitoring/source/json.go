package source

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/gauge"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

// A jsonExtractor reads the json gauges of one URL.
type jsonExtractor struct {
	paths   map[int]string // By the gauge's index.
	plain   pathTree
	queries []int // The indexes of the gauges whose paths do not match plainPath.
}

func (e *jsonExtractor) add(path string, index int) {
	if e.paths == nil {
		e.paths = map[int]string{}
	}
	e.paths[index] = path
	if plainPath.MatchString(path) {
		e.plain.add(path, index)
	} else {
		e.queries = append(e.queries, index)
	}
}

// extract stores each gauge's sample at its index in samples.
func (e *jsonExtractor) extract(d *httpclient.Document, samples []Sample) {
	if len(e.paths) == 0 {
		return
	}
	root, err := d.JSON()
	found := make([]gjson.Result, len(samples))
	e.plain.find(root, found)
	for _, i := range e.queries {
		found[i] = root.Get(e.paths[i])
	}
	for i, path := range e.paths {
		switch value, valueErr := SumJSONValue(found[i]); {
		case err != nil:
			samples[i].Err = err
		case valueErr != nil:
			samples[i].Err = fmt.Errorf("path %q: %w", path, valueErr)
		default:
			samples[i].Value = value
		}
	}
}

// SumJSONValue converts a JSON value to a number. An array is summed.
func SumJSONValue(value gjson.Result) (float64, error) {
	switch {
	case !value.Exists():
		return 0, errors.New("missing from the response")
	case value.Type == gjson.Null:
		return 0, errors.New("found null")
	case value.IsObject():
		return 0, errors.New("found an object; name one of its members")
	case value.IsArray():
		return sumItems(value, func(item gjson.Result) gjson.Result { return item })
	}
	return gauge.ParseJSONNumber(value)
}

// sumItems sums selectValue over the items of an array or an object. It iterates instead of
// calling Array, whose result can take a hundred times the size of the text.
func sumItems(items gjson.Result, selectValue func(item gjson.Result) gjson.Result) (sum float64, err error) {
	err = errors.New("found an empty list")
	for _, item := range items.ForEach {
		item = selectValue(item)
		if item.IsArray() {
			return 0, errors.New("found a list of lists")
		}
		var value float64
		value, err = SumJSONValue(item)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, err
}
