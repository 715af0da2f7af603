package cli

import (
	"runtime"
	"runtime/debug"
)

// releaseVersion is set by the linker in `make dist`.
var releaseVersion string

func getVersion() string {
	if info, ok := debug.ReadBuildInfo(); releaseVersion == "" && ok {
		return info.Main.Version
	}
	return releaseVersion
}

type versionCommand struct{}

func (versionCommand) Run(out *printer) error {
	out.printLine("tidegate %s %s %s/%s", getVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
