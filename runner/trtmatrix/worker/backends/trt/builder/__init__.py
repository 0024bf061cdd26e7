"""All that makes an engine. A change here is what makes the cache's engines out of date."""
