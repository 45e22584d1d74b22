<?xml version="1.0"?>
<opencv_storage>
<opencv_ml_svm>
  <format>3</format>
  <svmType>ONE_CLASS</svmType>
  <kernel>
    <type>INTER</type>
    <gamma>0.40000000000000002</gamma></kernel>
  <nu>0.29999999999999999</nu>
  <term_criteria><epsilon>1.1920928955078125e-07</epsilon>
    <iterations>1000</iterations></term_criteria>
  <var_count>3</var_count>
  <class_count>1</class_count>
  <sv_total>8</sv_total>
  <support_vectors>
    <_>
      1.24000001 0.270000011 0.0399999991</_>
    <_>
      0.0199999996 1.40999997 0.910000026</_>
    <_>
      0.899999976 0.419999987 0.0299999993</_>
    <_>
      0.939999998 0.150000006 0.449999988</_>
    <_>
      0.800000012 0.829999983 0.0500000007</_>
    <_>
      0.400000006 0.200000003 0.689999998</_>
    <_>
      0.200000003 1.53999996 0.370000005</_>
    <_>
      0.109999999 0.629999995 1.52999997</_></support_vectors>
  <decision_functions>
    <_>
      <sv_count>8</sv_count>
      <rho>7.504025433064375</rho>
      <alpha>
        1. 0.54097617242103724 1. 1. 0.70900185213392519 1.
        0.95002197544503686 1.</alpha></_></decision_functions></opencv_ml_svm>
</opencv_storage>
