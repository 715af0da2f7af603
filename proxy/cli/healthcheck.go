package cli

type healthcheckCommand struct {
	Node nodeFlags `embed:""`
}

func (c *healthcheckCommand) Run(out *printer) error {
	baseURL, _, err := c.Node.resolveAddress()
	if err != nil {
		return err
	}
	if err := (adminClient{baseURL: baseURL}).expectStatus("ready", "GET", "/readyz"); err != nil {
		return err
	}
	out.printLine("ready")
	return nil
}
