package main

import "mcplimit/service"

// All commands write sizes and counts as serve does.
type (
	size  = service.Size
	count = service.Count
)
