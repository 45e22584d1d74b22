%YAML:1.0
---
opencv_ml_nbayes:
   format: 3
   var_count: 2
   var_all: 3
   var_idx: !!opencv-matrix
      rows: 2
      cols: 1
      dt: i
      data: [ 0, 2 ]
   cls_labels: !!opencv-matrix
      rows: 3
      cols: 1
      dt: i
      data: [ -2, 3, 7 ]
   count:
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: i
         data: [ 8, 8 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: i
         data: [ 8, 8 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: i
         data: [ 8, 8 ]
   sum:
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 3.1300000362098217, 3.960000041872263 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 3.4700000286102295, 8.6600000262260437 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 9.9599999785423279, 3.3899999912828207 ]
   productsum:
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ 2.0465000509321696, 1.1130000279918315,
             1.1130000279918315, 2.6690000776797551 ]
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ 1.8851000382542629, 3.7346000620067121,
             3.7346000620067121, 10.220000021457675 ]
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ 12.899799971771248, 4.2547000123068672,
             4.2547000123068672, 2.3256999997451913 ]
   avg:
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 0.39125000452622771, 0.49500000523403287 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 0.43375000357627869, 1.0825000032782555 ]
      - !!opencv-matrix
         rows: 1
         cols: 2
         dt: d
         data: [ 1.244999997317791, 0.42374999891035259 ]
   inv_eigen_values:
      - !!opencv-matrix
         rows: 2
         cols: 1
         dt: d
         data: [ 5.8074798804637986, 21.515591594444849 ]
      - !!opencv-matrix
         rows: 2
         cols: 1
         dt: d
         data: [ 8.2687885568875981, 18.47060347565818 ]
      - !!opencv-matrix
         rows: 2
         cols: 1
         dt: d
         data: [ 7.8461408641292048, 14.095023193038092 ]
   cov_rotate_mats:
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ 0.75116875516738946, -0.66011021902427369,
             0.66011021902427369, 0.75116875516738946 ]
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ -0.046406021669715018, 0.99892266024592213,
             -0.99892266024592224, -0.046406021669715025 ]
      - !!opencv-matrix
         rows: 2
         cols: 2
         dt: d
         data: [ 0.086666205642944666, 0.99623740584232967,
             -0.99623740584232978, 0.086666205642944652 ]
   c: !!opencv-matrix
      rows: 1
      cols: 3
      dt: d
      data: [ -4.8279245840000922, -5.0286684788016922,
          -4.7058435712941415 ]
