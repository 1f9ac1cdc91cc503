"""What the files among a folder's scans say of them: masks, boxes, labels and splits."""
