package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// overrideFlags are the arguments that the gate and upstream commands share.
type overrideFlags struct {
	Name  string    `arg:"" help:"The name in the configuration."`
	For   string    `placeholder:"DURATION" help:"How long the override lasts: a duration or \"forever\" (default: 1h)."`
	Clear bool      `help:"Remove the override, restoring the configured values."`
	Node  nodeFlags `embed:""`
}

// applyChanges sets or clears the override, if the flags ask for that, and prints the item.
func (o *overrideFlags) applyChanges(out *printer, view tableView, changes map[string]any) error {
	path := "/api/v1/" + view.member + "/" + url.PathEscape(o.Name)
	method, body := "PATCH", any(changes)
	switch {
	case o.Clear && (len(changes) > 0 || o.For != ""):
		return errors.New("--clear cannot be combined with other override flags")
	case o.Clear:
		method, path, body = "DELETE", path+"/override", nil
	case len(changes) == 0 && o.For != "":
		return errors.New("--for requires a flag that overrides a setting")
	case o.For != "":
		changes["for"] = o.For
	}
	client, err := o.Node.newClient()
	if err != nil {
		return err
	}
	if o.Clear || len(changes) > 0 {
		result, err := client.sendRequest(method, path, body)
		if err != nil {
			return err
		}
		if warning := result.Get("warning").String(); warning != "" {
			out.printLine("%s", warning)
		}
	}
	return o.printItem(out, client, view)
}

func (o *overrideFlags) printItem(out *printer, client adminClient, view tableView) error {
	kind := strings.TrimSuffix(view.member, "s")
	items, err := client.sendRequest("GET", "/api/v1/"+view.member, nil)
	if err != nil {
		return err
	}
	if !view.printItems(out, items, o.Name) {
		return fmt.Errorf("the node has no %s named %s", kind, o.Name)
	}
	overrides, err := client.sendRequest("GET", "/api/v1/overrides", nil)
	overridesView.printItems(out, overrides.Get(fmt.Sprintf("#(kind==%q)#", kind)), o.Name)
	return err
}
