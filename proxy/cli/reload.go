package cli

type reloadCommand struct {
	Node nodeFlags `embed:""`
}

func (c *reloadCommand) Run(out *printer) error {
	client, err := c.Node.newClient()
	if err != nil {
		return err
	}
	if err := client.expectStatus("reloaded", "POST", "/api/v1/reload"); err != nil {
		return err
	}
	out.printLine("reloaded")
	return nil
}
