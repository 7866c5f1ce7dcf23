package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/alecthomas/kong"

	"mcplimit/envoy"
	"mcplimit/envoy/module/settings"
	"mcplimit/service"
)

// moduleFor returns the module that a command line asks for. Its flags are the service's flags that were typed; their
// variables are read where Envoy runs. Those that hold a secret are returned apart, as variables for Envoy's
// environment. Paths are made absolute, since Envoy may run in any directory.
func moduleFor(line *kong.Context, library, policyFile string) (module *envoy.Module, secrets []string, err error) {
	typed := typedServiceFlags(line)
	if !slices.ContainsFunc(typed, func(flag *kong.Flag) bool { return flag.Name == "policy" }) {
		typed = slices.Insert(typed, 0, &kong.Flag{Value: &kong.Value{Name: "policy", Target: reflect.ValueOf(policyFile)}})
	}
	module = &envoy.Module{}
	module.Library, err = filepath.Abs(library)
	for _, flag := range typed {
		for _, value := range valuesOf(flag.Target) {
			if settings.IsSecret(flag.Name, value) {
				secrets = append(secrets, flag.Envs[0]+"="+value)
				continue
			}
			if isPath(flag.Name, value) {
				absolute, pathErr := filepath.Abs(value)
				value, err = absolute, errors.Join(err, pathErr)
			}
			if flag.Name == "policy" {
				value = strings.ReplaceAll(value, ",", `\,`) // The parser splits a list at commas.
			}
			module.Flags = append(module.Flags, "--"+flag.Name+"="+value)
		}
	}
	return module, secrets, err
}

var serviceFlags = sync.OnceValue(func() []*kong.Flag {
	return kong.Must(&service.Flags{}, kong.NoDefaultHelp(), kong.Vars(service.FlagDefaults())).Model.Flags
})

func isServiceFlag(flag *kong.Flag) bool {
	return flag != nil && slices.ContainsFunc(serviceFlags(), func(ours *kong.Flag) bool { return ours.Name == flag.Name })
}

// isOnlyForModule reports whether a flag of the envoy command has no meaning without --module.
func isOnlyForModule(flag *kong.Flag) bool { return isServiceFlag(flag) && flag.Name != "max-body" }

// hideModuleFlags keeps the help of the envoy command from repeating that of serve.
func hideModuleFlags(parser *kong.Kong) error {
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			flag.Hidden = flag.Hidden || command.Name == "envoy" && isOnlyForModule(flag)
		}
	}
	return nil
}

// typedServiceFlags returns each of the service's flags that is on the command line, once.
func typedServiceFlags(line *kong.Context) (typed []*kong.Flag) {
	for _, word := range line.Path {
		if isServiceFlag(word.Flag) && !slices.Contains(typed, word.Flag) {
			typed = append(typed, word.Flag)
		}
	}
	return typed
}

func valuesOf(target reflect.Value) []string {
	if list, ok := reflect.TypeAssert[[]string](target); ok {
		return list
	}
	return []string{fmt.Sprint(target.Interface())}
}

func isPath(flag, value string) bool {
	isDirectory := flag == "store" && !strings.Contains(value, "://") && !strings.EqualFold(value, "memory")
	return value != "" && (isDirectory || flag == "policy" || flag == "capture-dir")
}

// module returns the module that --module asks for, or nil.
func (c *envoyCommand) module(line *kong.Context) (*envoy.Module, error) {
	if c.Module == "" {
		for _, flag := range typedServiceFlags(line) {
			if isOnlyForModule(flag) {
				return nil, fmt.Errorf("--%s applies only with --module; otherwise give it to mcplimit serve", flag.Name)
			}
		}
		return nil, nil
	}
	if slices.ContainsFunc(line.Path, func(word *kong.Path) bool { return word.Flag != nil && word.Flag.Name == "filter" }) {
		return nil, errors.New("--filter does not apply with --module, which runs mcplimit inside Envoy")
	}
	if _, err := c.Service.Config(); err != nil {
		return nil, err
	}
	module, secrets, err := moduleFor(line, c.Module, c.File)
	for _, secret := range secrets {
		variable, _, _ := strings.Cut(secret, "=")
		err = errors.Join(err, fmt.Errorf("a secret is never written into Envoy's configuration; "+
			"leave its flag out, and set %s in Envoy's environment", variable))
	}
	return module, err
}
