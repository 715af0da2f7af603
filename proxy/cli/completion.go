package cli

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Run prints the shell command that registers completion. The shell then gets
// completions by running tidegate with COMP_LINE set.
func (c *completionCommand) Run(out *printer) error {
	switch c.Shell {
	case "fish":
		out.printLine("complete -c tidegate -a '(env COMP_LINE=(commandline -cp) tidegate)'")
		return nil
	case "zsh":
		out.printLine("autoload -U +X bashcompinit && bashcompinit")
	}
	out.printLine("complete -o default -C tidegate tidegate")
	return nil
}
