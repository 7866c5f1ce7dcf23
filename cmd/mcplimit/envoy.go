package main

import (
	"fmt"

	"mcplimit/envoy"
)

type envoyCommand struct {
	File     string `arg:"" help:"The policy."`
	For      string `default:"standalone" enum:"standalone" help:"What the configuration is for: ${enum}."`
	Listen   string `required:"" placeholder:"ADDR" help:"Where clients connect."`
	Upstream string `required:"" placeholder:"ADDR" help:"The MCP server, over plain HTTP."`
	Filter   string `default:"127.0.0.1:9002" help:"Where mcplimit serve listens."`
	MaxBody  size   `default:"${body}" help:"What mcplimit serve has as --max-body."`

	Issuer   string `group:"Token verification" placeholder:"URL" help:"The issuer of the tokens. Needed if the policy reads claims."`
	JWKS     string `group:"Token verification" placeholder:"FILE_OR_URL" help:"The issuer's public keys."`
	Audience string `group:"Token verification" help:"Accept only tokens for this audience."`
	Resource string `group:"Token verification" placeholder:"URL" help:"The endpoint's public URL. Adds the OAuth discovery challenge to every 401."`
}

func (c *envoyCommand) Run() error {
	p, err := load(c.File)
	if err != nil {
		return err
	}
	config, err := envoy.Standalone(p, envoy.Options{
		Listen: c.Listen, Upstream: c.Upstream, Filter: c.Filter, MaxBody: int64(c.MaxBody),
		Issuer: c.Issuer, JWKS: c.JWKS, Audience: c.Audience, Resource: c.Resource,
	})
	if err != nil {
		return wrongCall{err}
	}
	_, err = fmt.Print(config)
	return err
}
