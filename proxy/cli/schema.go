package cli

import "github.com/tidegate/tidegate/proxy/internal/config/schema"

type schemaCommand struct{}

func (schemaCommand) Run(out *printer) error {
	_, err := out.Write(schema.JSON)
	return err
}
