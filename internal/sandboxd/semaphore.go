package sandboxd

// semaphore bounds how many goroutines do something at once.
type semaphore chan struct{}

func (s semaphore) acquire() { s <- struct{}{} }
func (s semaphore) release() { <-s }
