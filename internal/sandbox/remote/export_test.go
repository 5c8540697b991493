package remote

import "time"

// SetStartMargin lets a test reach the deadline soon.
func (c *Client) SetStartMargin(margin time.Duration) { c.startMargin = margin }
