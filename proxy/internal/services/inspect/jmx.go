package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
	"github.com/tidegate/tidegate/proxy/internal/services/jolokia"
)

// Beans names a JVM's MBeans.
type Beans struct {
	IsWritable bool     `json:"writable"` // Whether jmx_write lists this application.
	Beans      []string `json:"beans"`
}

// A Bean is an MBean with the values of its attributes.
type Bean struct {
	Name       string      `json:"name"`
	Attributes []Attribute `json:"attributes"`
	Operations []Operation `json:"operations"`
}

// An Attribute has a value, or the error from reading it.
type Attribute struct {
	Name       string `json:"name"`
	Type       string `json:"type"`
	IsWritable bool   `json:"writable"`
	Value      any    `json:"value"`
	Error      string `json:"error,omitempty"`
}

// An Operation is one overload of a bean's method.
type Operation struct {
	Name      string     `json:"name"`
	Signature string     `json:"signature"` // Such as add(int).
	Arguments []Argument `json:"arguments"`
	Returns   string     `json:"returns"`
}

// An Argument is a parameter of an operation.
type Argument struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// ListBeans lists the beans in alphabetical order.
func (in *Instance) ListBeans(ctx context.Context) (Beans, error) {
	found, err := in.callJolokia(ctx, jolokia.Request{Type: "search", MBean: "*:*"})
	names := mapArray(found, gjson.Result.String)
	slices.Sort(names)
	return Beans{in.IsJMXWritable, names}, err
}

// FetchBean describes a bean and reads its attributes.
func (in *Instance) FetchBean(ctx context.Context, name string) (Bean, error) {
	if err := validateBeanName(name); err != nil {
		return Bean{}, err
	}
	domain, keys, _ := strings.Cut(name, ":")
	described, err := in.callJolokia(ctx, jolokia.Request{Type: "list", Path: jolokia.EscapePath(domain) + "/" + jolokia.EscapePath(keys)})
	if requestErr, ok := errors.AsType[*RequestError](err); ok {
		requestErr.Status = http.StatusNotFound // Jolokia returns 400 for an unknown path.
	}
	if err != nil {
		return Bean{}, err
	}
	bean := Bean{name, []Attribute{}, parseOperations(described.Get("op"))}
	for name, a := range described.Get("attr").Map() {
		bean.Attributes = append(bean.Attributes, Attribute{Name: name, Type: a.Get("type").Str, IsWritable: a.Get("rw").Bool()})
	}
	slices.SortFunc(bean.Attributes, func(a, b Attribute) int { return cmp.Compare(a.Name, b.Name) })
	return bean, in.readAttributes(ctx, name, bean.Attributes)
}

// A boundedRead is a read request with limits on the object graph that Jolokia serializes.
type boundedRead struct {
	jolokia.Request
	Config map[string]any `json:"config"`
}

// readAttributes sets the Value or Error of each attribute. It sends one read for each in a
// bulk request, since one getter that throws would fail a combined read. A value that
// Jolokia cannot serialize fails the whole bulk request, and is isolated by bisection.
func (in *Instance) readAttributes(ctx context.Context, bean string, attributes []Attribute) error {
	if len(attributes) == 0 {
		return nil
	}
	limits := map[string]any{"maxDepth": 6, "maxObjects": 2000, "includeStackTrace": false}
	var reads []boundedRead
	for _, a := range attributes {
		reads = append(reads, boundedRead{jolokia.Request{Type: "read", MBean: bean, Attribute: a.Name}, limits})
	}
	root, err := in.requestEndpoint(ctx, http.MethodPost, jmxEndpoint, reads)
	if err != nil {
		return err
	}
	responses := root.Array() // Has one element if the whole request failed.
	if half := len(attributes) / 2; len(responses) != len(attributes) && half > 0 {
		return cmp.Or(in.readAttributes(ctx, bean, attributes[:half]), in.readAttributes(ctx, bean, attributes[half:]))
	} else if len(responses) != len(attributes) {
		return jolokia.ErrInvalidResponse
	}
	for i := range attributes {
		a := &attributes[i]
		value, err := parseJolokiaValue(responses[i])
		a.Value = maskJSON(a.Name, value)
		if err != nil {
			a.Error = err.Error()
		}
	}
	return nil
}

func parseOperations(described gjson.Result) []Operation {
	operations := []Operation{}
	for name, overloads := range described.Map() {
		for _, overload := range overloads.Array() { // Array wraps a single overload, which Jolokia does not put in an array.
			var types []string
			arguments := mapArray(overload.Get("args"), func(a gjson.Result) Argument {
				types = append(types, a.Get("type").Str)
				return Argument{a.Get("name").Str, a.Get("type").Str}
			})
			operations = append(operations, Operation{name, name + "(" + strings.Join(types, ",") + ")", arguments, overload.Get("ret").Str})
		}
	}
	slices.SortFunc(operations, func(a, b Operation) int { return cmp.Compare(a.Signature, b.Signature) })
	return operations
}

// WriteAttribute sets an attribute and returns its previous value.
func (in *Instance) WriteAttribute(ctx context.Context, bean, attribute string, value json.RawMessage) (any, error) {
	if err := in.checkWriteAccess(bean); err != nil {
		return nil, err
	}
	if attribute == "" || value == nil {
		return nil, newRequestError(http.StatusBadRequest, `send an "attribute" and its "value"`)
	}
	previous, err := in.callJolokia(ctx, jolokia.Request{Type: "write", MBean: bean, Attribute: attribute, Value: value})
	return maskJSON(attribute, previous), err
}

// InvokeOperation calls an operation, by its signature, and returns the result.
func (in *Instance) InvokeOperation(ctx context.Context, bean, operation string, arguments []json.RawMessage) (any, error) {
	if err := in.checkWriteAccess(bean); err != nil {
		return nil, err
	}
	if operation == "" {
		return nil, newRequestError(http.StatusBadRequest, `send an "operation", such as add(int)`)
	}
	request := jolokia.Request{Type: "exec", MBean: bean, Operation: operation}
	name, _, _ := strings.Cut(operation, "(")
	for _, argument := range arguments {
		request.Arguments = append(request.Arguments, argument)
		if key := gjson.ParseBytes(argument).Str; redact.IsSecretName(key) { // As in getProperty("db.password").
			name = key
		}
	}
	result, err := in.callJolokia(ctx, request)
	return maskJSON(name, result), err
}

func (in *Instance) checkWriteAccess(bean string) error {
	if !in.IsJMXWritable {
		return newRequestError(http.StatusForbidden,
			"JMX writes and operations can run code in the service; to allow them, add %q to jmx_write in [registry]", in.Name)
	}
	return validateBeanName(bean)
}

func validateBeanName(name string) error {
	domain, keys, _ := strings.Cut(name, ":")
	if domain == "" || !strings.Contains(keys, "=") {
		return newRequestError(http.StatusBadRequest, "%q is not the name of a bean, such as java.lang:type=Memory", name)
	}
	// An unescaped * or ? is a wildcard.
	if strings.ContainsAny(strings.NewReplacer(`\\`, "", `\*`, "", `\?`, "").Replace(name), "*?") {
		return newRequestError(http.StatusBadRequest, "%q is a pattern; name one bean", name)
	}
	return nil
}

func (in *Instance) callJolokia(ctx context.Context, request jolokia.Request) (gjson.Result, error) {
	root, err := in.requestEndpoint(ctx, http.MethodPost, jmxEndpoint, request)
	if err != nil {
		return root, err
	}
	return parseJolokiaValue(root)
}

// parseJolokiaValue returns the value in root. It masks Jolokia's error message, and
// converts a 400 or 404 to a RequestError.
func parseJolokiaValue(root gjson.Result) (gjson.Result, error) {
	value, err := jolokia.ParseValue(root)
	if jolokiaErr, ok := errors.AsType[*jolokia.Error](err); ok {
		jolokiaErr.Message = redact.MaskText(jolokiaErr.Message)
		if jolokiaErr.Status == http.StatusBadRequest || jolokiaErr.Status == http.StatusNotFound {
			return value, newRequestError(jolokiaErr.Status, "%v", jolokiaErr)
		}
	}
	return value, err
}
