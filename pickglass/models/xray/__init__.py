"""Finding foreign objects in X-rays: cheap tests propose, a network decides."""
