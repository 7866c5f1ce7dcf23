// Package blocks keeps the callers whom an operator has stopped.
//
// The store holds the list as one document, and every replica holds a copy in
// memory. So a call asks no store whether it is blocked, blocks hold through an
// outage, and while there are none the question costs one atomic load.
//
// A replica reads the document again when another says that it has changed, and
// once a second in case that notice was lost. A document's version is the time
// of its change. A replica that finds an older version than its own in the store
// writes its own back, which mends what a failover or a restart of the store lost.
package blocks
