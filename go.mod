module mcplimit

go 1.26.8

require (
	github.com/tidwall/gjson v1.21.0
	github.com/tidwall/sjson v1.2.11
)

require (
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
	go.etcd.io/bbolt v1.5.0 // indirect
	go.yaml.in/yaml/v4 v4.0.0 // indirect
	golang.org/x/sys v0.45.0 // indirect
)
