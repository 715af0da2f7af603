package inspect

import (
	"context"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

// An Environment holds a service's properties, in order of precedence.
type Environment struct {
	Profiles   []string   `json:"profiles"`
	Properties []Property `json:"properties"`
}

// A Property is one source's value for a name.
type Property struct {
	Source string `json:"source"`
	Name   string `json:"name"`
	Value  any    `json:"value"`
}

// FetchEnvironment reads the properties, which include the JVM's system properties.
func (in *Instance) FetchEnvironment(ctx context.Context) (Environment, error) {
	root, err := in.requestEndpoint(ctx, http.MethodGet, envEndpoint, nil)
	if err != nil {
		return Environment{}, err
	}
	env := Environment{Properties: []Property{}}
	addProperties := func(source string, properties gjson.Result, valuePath string) {
		source = redact.MaskText(source) // It can be a config server's URL.
		for name, property := range properties.ForEach {
			env.Properties = append(env.Properties, Property{source, name.Str, maskJSON(name.Str, property.Get(valuePath))})
		}
	}
	switch sources, profiles := root.Get("propertySources"), root.Get("profiles"); {
	case sources.IsArray():
		env.Profiles = mapArray(root.Get("activeProfiles"), gjson.Result.String)
		for _, source := range sources.Array() {
			addProperties(source.Get("name").Str, source.Get("properties"), "value")
		}
	case profiles.IsArray(): // 1.x
		env.Profiles = mapArray(profiles, gjson.Result.String)
		for name, source := range root.ForEach {
			if source.IsObject() {
				addProperties(name.Str, source, "@this")
			}
		}
	default:
		return Environment{}, newFormatError("env")
	}
	return env, nil
}
