package main

import "mcplimit/internal/service"

// watchFlags are the flags of serve that say how the filter is watched.
type watchFlags struct {
	AdminToken    string `help:"Lets other machines call sync."`
	MaxToolLabels count  `group:"Built-in limits" default:"${labels}" help:"Tool names as metric labels; further ones are \"other\"."`
}

func (f *watchFlags) config() service.Watch {
	return service.Watch{AdminToken: f.AdminToken, MaxToolLabels: int(f.MaxToolLabels)}
}
